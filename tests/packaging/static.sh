#!/usr/bin/env bash
# static.sh COMMAND SERVER: the command of a REDIAL_STATIC_COMMAND build works in a root that holds
# nothing else. SERVER is greeter_server. Needs PORT.
set -euo pipefail
root=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$root"' EXIT
cp "$1" "$root/redial"
run() { unshare -r --root "$root" /redial "$@"; }
fail() { echo "FAILED: $*" >&2 && exit 1; }

[[ $(run check "localhost:$PORT" || true) == *"refused: Nothing listens"* ]] || fail "no diagnosis"
"$2" "[::1]:$PORT" &
[[ $(run wait "localhost:$PORT" --health) == "[::1]:$PORT" ]] || fail "no connection"
[[ $(run check "[::1]:$PORT" --tls || true) == *tls_not_offered* ]] || fail "no TLS"
# No name server answers in this network, and none of the C library's plugins is in the root.
said=$("$(dirname "$0")/../support/own_network.sh" chroot "$root" /redial check hub.test:1 --timeout 1 || true)
[[ $said == *dns_unavailable* ]] || fail "no look-up: $said"
