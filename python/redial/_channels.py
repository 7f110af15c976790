"""Works grpcio's channels for one connection, and tells the core of their state."""

from __future__ import annotations

import math
import time

from ._calls import STREAM_REMOVED, Call
from ._inner import CONNECTING, FAILED, IDLE, READY, Inner, OpenInner
from ._maker import Maker
from ._service import Service

# grpcio tells of a change of state only to a thread that blocks for that one channel. So the
# service looks: all the time just after something has stirred, and then less and less.
_SHARE_OF_QUIET_TIME = 0.1
_SHORTEST_SLEEP = 0.001
_LOOK_AT_LEAST_EVERY = 0.25
_LOOKS_EACH_SECOND = 1000  # of all the connections that are quiet
# gRPC 1.83 can stay READY for ever after its socket has ended, if a GOAWAY came in the handshake.
_STUCK_AFTER = 1.0


class Channels:
    """The channel that takes new calls, and any earlier ones that still carry some.

    grpcio cannot cut a channel's backoff short, but a new channel has none. So one that has failed
    is replaced, unless a call may be queued in it. Then it asks for a socket ten times a second.
    """

    def __init__(self, service: Service, maker: Maker, open_inner: OpenInner) -> None:
        self._service = service
        self._maker = maker
        self._open_inner = open_inner
        self._is_closed = False
        self.current = maker.make(open_inner)
        self.retired: list[Inner] = []
        self.told, self.times_told = IDLE, 0  # the state, to the core
        self._is_woken = False
        self._stirred_at = self._followed_at = 0.0
        self._stuck_at = math.inf

    def wake(self) -> None:
        state = self.current.state()
        # A call that is queued would have taken it out of IDLE.
        is_free = state == IDLE or (state == FAILED and not self.unanswered())
        if is_free and self._maker.has_new_certificates():
            self._replace()
        self.current.state(wake=True)
        self._is_woken = True

    def stir(self) -> None:
        self._stirred_at = time.monotonic()

    def follow(self) -> bool:
        """Tells the core of any new state. Gives whether another is expected."""
        inner, self._followed_at = self.current, time.monotonic()
        state = inner.state()
        if state in (self.told, CONNECTING) and self._is_moving() and self._service.take_pause():
            if inner.wait(state) and inner.state() == CONNECTING:
                inner.wait(CONNECTING)
            state = inner.state()
        self.tell(min(state, FAILED))
        if state == FAILED and self._maker.link.plan["is_replaceable"] and not self.unanswered():
            self._replace()
        is_moving = self._is_moving()
        if self.told == READY and is_moving:
            now = time.monotonic()
            self._stuck_at = min(self._stuck_at, now + _STUCK_AFTER)
            if self._stuck_at < now and self._maker.link.plan["is_replaceable"]:
                self._replace()
        self._close_unused()
        return is_moving

    def tell(self, state: int) -> None:
        if state == self.told:
            return
        answered = self.told == READY and self.current.answered_at > 0
        if READY in (state, self.told):
            self.current.answered_at = 0.0
        self.told, self._is_woken = state, False
        self.times_told += 1
        self._stuck_at = math.inf
        self._maker.link.ask("state", state=state, answered=answered)

    def next_look(self, now: float, is_moving: bool) -> float:
        if self._stirred_at > self._followed_at:
            return now
        if self.told == IDLE and not is_moving and not self.retired:
            return math.inf
        period = max(_LOOK_AT_LEAST_EVERY, len(self._service.listeners) / _LOOKS_EACH_SECOND)
        tick = (now // period + 1) * period  # the same for all connections
        quiet = (now - self._stirred_at) * _SHARE_OF_QUIET_TIME
        return min(tick, now + quiet if quiet > _SHORTEST_SLEEP else now) if is_moving else tick

    def may_have_socket(self) -> bool:
        """Whether a call could still be under way."""
        return (
            self.told == READY
            or not self.current.has_mutator
            or self._maker.link.ask("any_socket_is_open")
        )

    def unanswered(self) -> list[Call]:
        return [call for call in self.current.calls.copy() if not call.has_heard()]

    def _close_unused(self) -> None:
        for inner in self.retired.copy():
            if inner.is_unused():
                self.retired.remove(inner)
                inner.close()
            elif inner.state() != IDLE:  # it wants a socket for a call, and will get none
                for call in inner.calls.copy():
                    if not call.has_heard():
                        call.cancel_in_grpc(STREAM_REMOVED)

    def close(self) -> None:
        self._is_closed = True
        for inner in (self.current, *self.retired):
            inner.close()

    def _replace(self) -> None:
        self.retired.append(self.current)
        self.current = self._maker.make(self._open_inner)
        self.tell(IDLE)
        if self._is_closed:
            self.close()

    def _is_moving(self) -> bool:
        if self.told == READY:
            return bool(self._maker.link.has_ended())
        return self.told != IDLE or self._is_woken
