#!/usr/bin/env bash
# wheel.sh [PYTHON]: installs what is missing, and leaves a self-contained wheel in dist/.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages python3-dev pybind11-dev libre2-dev zlib1g-dev
python=${1:-/usr/bin/python3}
abi=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("SOABI"))')
mkdir -p "$ROOT/dist"
CMAKE_GENERATOR=Ninja REDIAL_WHEEL_BUILD_DIR=$ROOT/build-wheel-$abi \
  "$python" -B "$ROOT/python/build_backend.py" "$ROOT/dist"
