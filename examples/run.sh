#!/usr/bin/env bash
# Installs what is missing, builds, and shows redial at work.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

# shellcheck disable=SC2119 # the library's packages are enough
install_packages
build -DREDIAL_BUILD_EXAMPLES=ON
export PATH=$BUILD/examples:$PATH
with_port "$ROOT/examples/basics/demo.sh"
with_port "$ROOT/examples/federated/demo.sh"
