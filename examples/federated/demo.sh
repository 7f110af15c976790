#!/usr/bin/env bash
# Federated averaging that survives its aggregator being killed. With --undisturbed, it is not.
# Needs PORT, and the examples on PATH: ../run.sh sees to both.
set -euo pipefail
workers=5 rounds=8
state=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$state"' EXIT

echo "== $workers workers start first, and dial 127.0.0.1:$PORT."
pids=()
for ((rank = 0; rank < workers; rank++)); do
  program=worker
  if ((rank == 0)) && command -v python_worker >/dev/null; then
    program=python_worker
    echo "== One of them is written in Python."
  elif ((rank == 1)) && command -v python_asyncio_worker >/dev/null; then
    program=python_asyncio_worker
    echo "== Another uses Python's asyncio."
  elif ((rank == 2)) && command -v python_plain_worker >/dev/null; then
    program=python_plain_worker
    echo "== A third does not import redial, and runs under redial-run --wait-for 127.0.0.1."
  fi
  $program "127.0.0.1:$PORT" "$rank" &
  pids+=($!)
done
sleep 0.5 # for the reader

if [[ ${1:-} == --undisturbed ]]; then
  aggregator "127.0.0.1:$PORT" "$state/model" $workers $rounds
else
  mkfifo "$state/output"
  aggregator "127.0.0.1:$PORT" "$state/model" $workers $rounds >"$state/output" &
  doomed=$!
  {
    while read -r line && echo "$line" && [[ $line != "round 4: first update" ]]; do :; done
    kill -KILL $doomed
    wait $doomed || true
  } <"$state/output" 2>/dev/null
  echo "== The aggregator is killed in mid-round, and comes back on ::1."
  sleep 0.5
  aggregator "[::1]:$PORT" "$state/model" $workers $rounds
fi

for pid in "${pids[@]}"; do wait "$pid"; done
echo "== Training is complete, and no worker was restarted."
