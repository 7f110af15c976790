#!/usr/bin/env bash
# Installs what is missing, builds, and shows redial at work.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages "${PYTHON_PACKAGES[@]}"
build -DREDIAL_BUILD_EXAMPLES=ON "${WITH_PYTHON[@]}"
export PATH=$BUILD/examples:$PATH
with_port "$ROOT/examples/basics/demo.sh"
with_port "$ROOT/examples/federated/demo.sh"
