#!/usr/bin/env bash
# quietly.sh COMMAND...: runs a test, and shows its output only if it fails or is stopped.
#
# Use it for tests that run side by side, whose mixed output would bury the report of a failure.
set -euo pipefail
output=$(mktemp)
# A time limit ends this script with a signal, which runs this trap too.
trap 'cat "$output"; rm "$output"; echo "FAILED OR STOPPED: $*"' EXIT
"$@" >"$output" 2>&1
trap 'rm "$output"' EXIT
grep -a SKIPPED "$output" || true
