"""One channel's part in a connection, which several channels may share.

A blocking channel that joins an existing connection makes its calls on a "twin". That is a real
grpcio channel with the same arguments as the one that redial supervises, so gRPC gives both the
same subchannel. Like a plain channel, a twin has its own thread for callbacks and its own lock. The
separate lock matters because a KeyboardInterrupt can leave a channel's lock held for ever.
"""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, NamedTuple

from .._compat.real_channel import RealChannel

if TYPE_CHECKING:
    from .connection import Connection


class FirstWait(NamedTuple):
    """When a channel began to wait for a shared connection that another channel had started."""

    # When the channel was first used, on the clock of time.monotonic().
    began: float
    # How many times the connection had become ready before `began`.
    times_ready: int


class Member:
    """Represents one of the user's channels within a Connection."""

    def __init__(self, connection: Connection, uses_twins: bool = False) -> None:
        self._connection = connection
        self.uses_twins = uses_twins
        self.has_been_used = self.has_left = False
        self.first_wait: FirstWait | None = None

    def note_first_use(self) -> None:
        self.has_been_used = True
        report = self._connection.report
        if self._connection.has_started() and not report.is_ready:
            self.first_wait = FirstWait(time.monotonic(), report.times_ready)

    def own_budget_end(self) -> float | None:
        """Returns when this channel's own `timeout` runs out, or None if it has no separate one.

        Channels that share a connection normally share its timeout. But a channel may be first used
        while the connection is already trying to connect. That channel counts `timeout` from its
        first use, until the connection becomes ready or meets a fault that retrying cannot cure.
        """
        wait, report = self.first_wait, self._connection.report
        if not wait or report.times_ready != wait.times_ready or report.is_incurable:
            return None
        timeout = self._connection.supervisor.plan.timeout
        return math.inf if timeout is None else wait.began + timeout

    def has_spent_own_budget(self) -> bool:
        """Whether this channel's own `timeout` has run out, and the connection has had a failure.

        The failure is required so that a wait never ends without a cause to report.
        """
        end = self.own_budget_end()
        return end is not None and time.monotonic() >= end and self._connection.report.is_failing

    def carrier(self, supervised: RealChannel) -> RealChannel:
        """Returns the grpcio channel on which the user's channel is to send a call.

        That is `supervised`, the connection's own grpcio channel, unless `uses_twins` is set. Then
        it is a private duplicate ("twin"), with the same socket but a separate lock.

        Several of the user's channels may share `supervised`, and a KeyboardInterrupt in one can
        leave its lock held for ever. Twins keep the others from hanging on that lock.
        """
        if not self.uses_twins or not supervised.make_twin:
            return supervised
        if twin := supervised.twins.get(self):
            return twin
        made = supervised.make_twin()
        made.has_had_user_calls = True
        twin = supervised.twins.setdefault(self, made)
        # `made` is not needed if another thread has made a twin or closed the user's channel.
        if twin is not made or self.has_left:
            made.close()
        if self.has_left:
            supervised.twins.pop(self, None)
        return twin
