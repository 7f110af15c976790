"""Time limits that exist only to work around faults of particular gRPC releases.

Relies on: nothing private.
Shown by: tests/python/draining_test.py, which needs the first limit, and
tests/python/process_test.py, which needs the second.
Can go: each limit can be deleted once no supported gRPC has its fault.
"""

# gRPC 1.83 can stay READY for ever if a GOAWAY arrived during the handshake. So a channel is
# replaced if it is still READY this many seconds after its socket has ended.
STUCK_IN_READY_AFTER = 1.0

# After a failed dial, gRPC 1.51 keeps even a closed channel alive for its 100 ms backoff. gRPC does
# not work in a child that is forked during that time. redial causes such a dial when it first tests
# grpcio (self_test.py). So redial's os.register_at_fork hook delays a fork until this many seconds
# after the test.
FAILED_CHANNEL_LINGERS_FOR = 0.15
