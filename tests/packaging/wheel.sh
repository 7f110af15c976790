#!/usr/bin/env bash
# wheel.sh PYTHON...: builds the wheel, and runs the package's tests on it in a fresh environment of
# each interpreter, which must have grpcio and be of the same version as /usr/bin/python3.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../../cmake/bootstrap.sh"
install_packages python3-venv python3-grpcio git openssl
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
wheel=$("$ROOT/python/wheel.sh" | tail -n 1)

fail() { echo "FAILED: $*" >&2 && exit 1; }

for python in "$@"; do
  "$python" -m venv --clear --system-site-packages environment
  environment/bin/pip install -q --no-index --no-deps "$wheel"
  module=$(find environment -name '_native*.so')
  [[ $(nm -D --defined-only "$module" | cut -d' ' -f3) == PyInit__native ]] ||
    fail "the module exports more than its init function"
  ! ldd "$module" | grep -vE 'linux-vdso|site-packages/redial/|ld-linux|lib(c|m|stdc\+\+|gcc_s)\.so' ||
    fail "the module needs those libraries"
  # With its own gRPC loaded first, and then with grpcio's.
  environment/bin/python -c "import ctypes; ctypes.PyDLL('$module'); import grpc, redial"
  environment/bin/redial-run environment/bin/python -c \
    'import grpc; assert "redial" in type(grpc.insecure_channel("127.0.0.1:1")).__module__'
  for test in "$ROOT"/tests/python/*_test.py; do
    PYTHONPATH=$ROOT/tests/support environment/bin/python -B "$test"
  done
done

git init -q -b main origin
cp -r "$ROOT"/{CMakeLists.txt,cmake,docs,include,pyproject.toml,python,src} origin
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm all
"$1" -m venv --clear --system-site-packages environment
environment/bin/pip install -q --no-index --no-deps "git+file://$work/origin"
environment/bin/python -c 'import redial; assert redial.check("127.0.0.1:1").cause'
