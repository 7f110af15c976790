"""Time limits that exist only to work around faults of particular gRPC releases.

Relies on: nothing private.
Shown by: tests/python/draining_test.py for the first, tests/python/process_test.py for the second.
Can go: each limit, when no supported gRPC has its fault.
"""

# gRPC 1.83 can stay READY for ever if a GOAWAY arrived during the handshake. So a channel is
# replaced if it is still READY this many seconds after its socket has ended.
STUCK_IN_READY_AFTER = 1.0

# gRPC 1.51 keeps a channel whose dial has failed alive until its backoff of 100 ms ends, even if
# the channel is closed. In a child that is forked meanwhile, gRPC does not work. redial's self-test
# makes such a channel, so a fork is delayed until this many seconds after that test.
FAILED_CHANNEL_LINGERS_FOR = 0.15
