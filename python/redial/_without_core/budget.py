"""How long the calls of one channel may wait for a connection."""

from __future__ import annotations

import math
import time

import grpc

from .plan import Plan

# While there is no connection, redial keeps a call back from grpcio. This many seconds before the
# call's deadline, redial passes the call to grpcio anyway. The call then fails as on a plain
# channel, with UNAVAILABLE and gRPC's reason, and not with DEADLINE_EXCEEDED.
_LEAD_OF_DEADLINE = 0.02
_HAS_HAD_CONNECTION = (grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.IDLE)


class Budget:
    """Tracks how much longer a channel's calls may wait for a connection.

    Until the channel first connects, the limit is the setting `timeout`. After that, the limit is
    `outage_timeout`. The time is counted from the first call that finds no connection.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._length = plan.timeout
        self._ends_at: float | None = None
        self._has_dialled = False

    def note_state(self, state: grpc.ChannelConnectivity) -> None:
        # READY shows that the channel has connected. IDLE shows the same if the channel was seen
        # connecting earlier (`_has_dialled`), because gRPC returns to IDLE only after it has had a
        # connection. In both cases the clock is reset for the next outage.
        if state not in _HAS_HAD_CONNECTION:
            self._has_dialled = True
        elif self._has_dialled or state == grpc.ChannelConnectivity.READY:
            self._length, self._ends_at = self._plan.outage_timeout, None
            self._has_dialled = False

    def release_time(self, deadline: float) -> float:
        """Returns the time.monotonic() at which a call that begins to wait now must stop waiting.

        redial then passes the call to grpcio, even if there is still no connection.
        """
        ends_at = self._ends_at or time.monotonic() + self._length
        self._ends_at = ends_at
        return min(ends_at, deadline - _LEAD_OF_DEADLINE)


def time_left(deadline: float) -> float | None:
    """Returns the seconds until `deadline` as a grpcio timeout, which is None for no deadline."""
    return None if deadline == math.inf else max(0, deadline - time.monotonic())
