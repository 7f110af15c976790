"""Time limits that exist only to work around faults of particular gRPC releases.

Relies on: nothing private.
Shown by, and can go: as each comment says.
"""

# gRPC 1.83 can stay READY for ever if a GOAWAY arrived during the handshake. So a channel is
# replaced if it is still READY this many seconds after its socket has ended.
# Shown by: tests/python/draining_test.py.
# Can go: delete this workaround when no supported release of gRPC has the fault.
STUCK_IN_READY_AFTER = 1.0

# When a channel fails to connect, gRPC 1.51 keeps it alive until its backoff of 100 ms ends, even
# if the channel is closed. gRPC does not work in a child process that is forked during that time.
# redial's self-test makes such a channel, so a fork waits until this many seconds after that test.
# Shown by: tests/python/process_test.py.
# Can go: delete this workaround when redial stops supporting gRPC 1.51.
FAILED_CHANNEL_LINGERS_FOR = 0.15
