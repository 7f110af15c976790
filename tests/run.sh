#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests. Arguments go to CMake.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages libgtest-dev libgmock-dev git openssl iproute2 nftables nginx-light haproxy \
  python3-gevent prometheus squid tinyproxy-bin microsocks proxychains4 qemu-user-static "${PYTHON_PACKAGES[@]}"
build -DREDIAL_BUILD_TESTS=ON "${WITH_PYTHON[@]}" "$@"
# The tests spend most of their time waiting, so more of them run than there are cores.
ctest --test-dir "$BUILD" --parallel "${CTEST_PARALLEL_LEVEL:-$((2 * $(nproc)))}" --output-on-failure --no-tests=error
