#!/bin/sh
# own_network.sh COMMAND...: runs the command in a network with no way out. 192.0.2.10 and
# 192.0.2.11 are this machine, and the name server is 127.0.0.1.
set -eu
if [ "${1:-}" != --inside ]; then
  PATH=$PATH:/usr/sbin:/sbin exec unshare -rnm sh "$0" --inside "$@"
fi
shift
ip link set lo up
ip address add 192.0.2.10 dev lo
ip address add 192.0.2.11 dev lo
files=$(mktemp -d)
echo "127.0.0.1 localhost" >"$files/hosts"
echo "nameserver 127.0.0.1" >"$files/resolv.conf"
mount --bind "$files/hosts" /etc/hosts
mount --bind "$files/resolv.conf" /etc/resolv.conf
rm -r "$files"
REDIAL_TEST_OWN_NETWORK=1 exec "$@"
