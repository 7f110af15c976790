#!/usr/bin/env bash
# wheel.sh PYTHON...: builds the wheel, and runs the package's tests on it in a fresh environment of
# each interpreter, which must have grpcio. Then it tries the other ways to get the package: the wheel
# without a core, a git URL as on a bare Debian, and pip install -e.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../../cmake/bootstrap.sh"
install_packages python3-venv python3-grpcio git openssl unzip iproute2 squid tinyproxy-bin \
  microsocks nftables proxychains4 qemu-user-static
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
wheel=$("$ROOT/python/wheel.sh" | tail -n 1)

fail() { echo "FAILED: $*" >&2 && exit 1; }

unzip -q "$wheel" -d unpacked
library=unpacked/redial/libredial-core.so
! nm -D --defined-only $library | grep -v ' Redial' || fail "the library exports those symbols"
! grep -q grpc_channel_create $library || fail "the library holds a gRPC"
if [[ $wheel == *manylinux* ]]; then
  ! readelf -d $library | grep NEEDED | grep -vE 'ld-linux|lib(c|m|dl|rt|pthread)\.so' ||
    fail "the library needs those others"
  ! grep -qF "$ROOT/build" $library || fail "the library names its build folder"
  for name in abseil openssl c-ares spdlog fmt nlohmann stdc++; do
    compgen -G "unpacked/*.dist-info/licenses/*$name*/*" >/dev/null || fail "no notice for $name"
  done
fi

for python in "$@"; do
  "$python" -m venv --clear --system-site-packages environment
  environment/bin/pip install -q --no-index --no-deps "$wheel"
  environment/bin/redial-run environment/bin/python -c \
    'import grpc; assert "redial" in type(grpc.insecure_channel("127.0.0.1:1")).__module__'
  printf '%s\n' "$ROOT"/tests/python/*_test.py |
    PYTHONPATH=$ROOT/tests/support xargs -n 1 -P "$((2 * $(nproc)))" \
      "$ROOT/tests/support/quietly.sh" environment/bin/python -B
done

try_upload() { PYTHONPATH=$ROOT/tests/support environment/bin/python -B "$ROOT/tests/python/upload_test.py"; }

if [[ -n ${REDIAL_TEST_PYINSTALLER:-} ]]; then # a Python that has grpcio and PyInstaller
  "$REDIAL_TEST_PYINSTALLER" -m venv --clear --system-site-packages environment
  environment/bin/pip install -q --no-index --no-deps "$wheel"
  environment/bin/python -m PyInstaller --log-level ERROR "$ROOT/examples/upload/upload.py"
  REDIAL_TEST_UPLOADER=$work/dist/upload/upload try_upload 2>&1 | tee frozen.log
  grep -q cause=refused frozen.log || fail "the frozen program runs without the core"
fi

/usr/bin/python3 -m venv --clear --system-site-packages environment
environment/bin/pip install -q --no-index --no-deps "$("$ROOT/python/wheel.sh" any | tail -n 1)"
try_upload

git init -q -b main origin
cp -r "$ROOT"/{CMakeLists.txt,cmake,docs,include,pyproject.toml,python,src} origin
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm all
/usr/bin/python3 -m venv --clear --system-site-packages environment
environment/bin/pip install -q --no-index --no-deps "git+file://$work/origin"
environment/bin/python -c 'import redial; assert redial.check("127.0.0.1:1").cause'

environment/bin/pip uninstall -q -y redial-grpc
REDIAL_WHEEL_BUILD_DIR=$work/editable environment/bin/pip install -q --no-index --no-deps -e origin
echo "EDITED = True" >>origin/python/redial/__init__.py
environment/bin/python -c 'import redial; assert redial.EDITED and redial.check("127.0.0.1:1").cause'
