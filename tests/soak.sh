#!/usr/bin/env bash
# soak.sh [FAULTS [SEED]]: kills, freezes, drains and moves a server under every kind of call.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages libgtest-dev libgmock-dev iproute2 nftables
configure -DREDIAL_BUILD_TESTS=ON
cmake --build "$BUILD" --parallel "$(nproc)" --target server_tests
REDIAL_SOAK_FAULTS=${1:-10000} REDIAL_SEED=${2:-1} REDIAL_TEST_NO_SKIPS=1 GRPC_VERBOSITY=NONE \
  "$BUILD/tests/server_tests" --gtest_filter='Soak.*'
