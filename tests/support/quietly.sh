#!/usr/bin/env bash
# quietly.sh COMMAND...: runs a test, and shows its output only if it fails.
#
# A failure exits with 255, at which xargs starts no more tests. So when xargs runs many tests side
# by side, the report of the one that failed is in one piece, at the end of the log.
set -euo pipefail
output=$(mktemp)
trap 'rm "$output"' EXIT
if "$@" >"$output" 2>&1; then
  grep -a SKIPPED "$output" || true
else
  status=$?
  cat "$output"
  echo "FAILED with exit code $status: $*"
  exit 255
fi
