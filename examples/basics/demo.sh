#!/usr/bin/env bash
# A worker starts before its server, which then comes up on the other address family.
# Needs PORT, and the examples on PATH: ../run.sh sees to both.
set -euo pipefail
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT

echo "== Two workers dial 127.0.0.1:$PORT before the server has started."
redial_client "127.0.0.1:$PORT" &
worker=$!
raw_client "127.0.0.1:$PORT" && exit 1
sleep 0.5 # for the reader

echo "== The server starts, on ::1 only."
greeter_server "[::1]:$PORT" &
wait "$worker"

echo "== Raw gRPC cannot find it even now."
raw_client "127.0.0.1:$PORT" && exit 1
echo
