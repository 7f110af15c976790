#!/usr/bin/env bash
# Installs what is missing, builds, runs the benchmarks, and plots them in build/bench.
# Arguments go to Google Benchmark, for example --benchmark_filter=Recovery.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages libbenchmark-dev python3-matplotlib iproute2 nftables
build -DREDIAL_BUILD_BENCHMARKS=ON
cd "$BUILD/bench"
"$ROOT/tests/support/own_network.sh" ./benchmarks --benchmark_out=results.json "$@"
PATH=/usr/bin:$PATH python3 "$ROOT/bench/plot.py" results.json
