#!/usr/bin/env bash
# quietly.sh COMMAND...: runs a test, and shows its output only if it fails.
#
# Use it for tests that run side by side, whose mixed output would bury the report of a failure.
set -euo pipefail
output=$(mktemp)
trap 'rm "$output"' EXIT
if "$@" >"$output" 2>&1; then
  grep -a SKIPPED "$output" || true
else
  echo "FAILED with exit code $?: $*" >>"$output"
  cat "$output"
  exit 1
fi
