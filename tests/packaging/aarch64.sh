#!/usr/bin/env bash
# Builds the aarch64 wheel, and runs the package's main tests on it, in Debian's arm64 Python and
# grpcio under qemu-user.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../../cmake/bootstrap.sh"
install_packages qemu-user-static openssl unzip
system=$ROOT/build-arm64-python
unpack_arm64_packages "$system" python3-grpcio
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unzip -q "$("$ROOT/python/wheel.sh" aarch64 | tail -n 1)" -d site

if readelf -d site/redial/libredial-core.so | grep NEEDED | grep -vE 'ld-linux|lib[cm]\.so'; then
  echo "FAILED: the library needs those others" >&2
  exit 1
fi

# The tests start sys.executable, so that has to be this script too.
cat >python <<SCRIPT
#!/bin/sh
exec qemu-aarch64-static -L '$system' -E 'PYTHONHOME=$system/usr' -0 "\$0" '$system/usr/bin/python3' "\$@"
SCRIPT
chmod +x python
export PYTHONPATH=$work/site:$ROOT/tests/support PYTHONPYCACHEPREFIX=$work/cache
./python -c 'import platform, redial
assert platform.machine() == "aarch64" and redial.check("127.0.0.1:1").cause == "refused"'
printf '%s\n' "$ROOT"/tests/python/{promises,aio,causes,parity,retry,upload}_test.py |
  xargs -n 1 -P "$(nproc)" "$ROOT/tests/support/quietly.sh" "$work/python"
