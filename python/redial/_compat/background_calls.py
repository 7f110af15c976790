"""Stand-ins for the cygrpc calls beneath grpcio's futures and streams of responses.

Relies on: cygrpc's integrated calls, and grpc._channel._channel_managed_call_management.
Shown by: tests/python/differential_test.py and tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import contextvars
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

from grpc import _channel
from grpc._cython import cygrpc

from .._base.attempt import TIMED_ATTEMPT
from .._supervised.calls import CANCELLED, INTERNAL, OK, Ending, make_ending
from .._supervised.handle import Handle
from .additions import forwards_additions_of
from .real_channel import RealChannel
from .replay import Batch, Replay
from .threaded_call import ThreadedCall


@forwards_additions_of(getattr(cygrpc, "IntegratedCall", object))
class BackgroundCall(ThreadedCall):
    """The call behind a future, with one request and one response. Its events go to a callback."""

    # While the call waits for a connection, this identifies the task in `connection.timetable` that
    # will end the call at its deadline.
    _alarm = 0
    # grpcio's callback. It returns whether the call has no more events to come.
    _on_event: Callable[[Any], bool]
    # The context variables of the code that made the call.
    _context: contextvars.Context

    @staticmethod
    def begin(
        handle: Handle,
        flags: int,
        method: bytes,
        host: Any,
        deadline: float | None,
        metadata: Any,
        credentials: Any,
        opening: Sequence[Batch],
        on_event: Callable[[Any], bool],
        *rest: Any,
        **named: Any,
    ) -> BackgroundCall:
        """Stands in for the function with which grpcio starts a future or a stream of responses."""
        kind: type[BackgroundCall] = BackgroundCall if len(opening) == 1 else BackgroundStream
        call = kind(handle, method, deadline, opening, opening[0][0])
        call._arguments = (flags, host, metadata, credentials, rest, named)
        call._on_event, call._context = on_event, contextvars.copy_context()
        call._lock = threading.RLock()
        with call._lock:
            if attempt := TIMED_ATTEMPT.get():
                attempt._add_call(call)
            fate = call._route()
            if isinstance(fate, RealChannel):
                call._send(fate)
                return call
        if fate:
            call.ending = call.shown = fate
            # `on_event` runs the user's callbacks, so it is normally called on a background thread.
            # Here the user has not yet been given the future or stream, and cannot have added a
            # callback. So it is safe to call `on_event` on this thread.
            on_event(call._make_last_event())
        return call

    def cancel(self, code: int, details: str) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._real:
                self._real.cancel(code, details)
            elif connection := self._connection():
                connection.withdraw(self)
                self.end(connection.endings.describe(code, f"{details} It was waiting for "))

    def start(self, real_channel: RealChannel) -> None:
        if connection := self._connection():
            start = functools.partial(self._start, real_channel)
            connection.service.run_on_thread(self.carrier().locking_thread, start)
        else:
            real_channel.calls.discard(self)

    def end(self, ending: Ending) -> None:
        if connection := self._connection():
            # This method may be running in a finalizer, which must not start a thread.
            # `timetable.add` can start one, so it is run on the service thread.
            end_now = functools.partial(self._end_now, ending)
            connection.service.post(connection.timetable.add, 0, end_now)

    def _route(self) -> RealChannel | Ending | None:
        assert self._handle
        fate = self._handle.route(self)
        if fate is None and self.time_left() < math.inf and (connection := self._connection()):
            self._alarm = connection.timetable.add(self.time_left(), self._expire)
        return fate

    def _route_again(self) -> None:
        with self._lock:
            if self._is_cancelled:
                return self.end(make_ending(CANCELLED, "Cancelled", None, never_sent=True))
            fate = self._context.copy().run(self._route)
            if isinstance(fate, RealChannel):
                self._start(fate)
            elif fate:
                self.end(fate)

    def _start(self, real_channel: RealChannel) -> None:
        with self._lock:
            connection = self._connection()
            if self._is_cancelled or not connection:
                return real_channel.calls.discard(self)
            connection.timetable.cancel(self._alarm)
            try:
                self._context.copy().run(self._send, real_channel)
            except Exception as error:
                code = CANCELLED if self.member.has_left else INTERNAL
                self.end(make_ending(code, str(error), None, never_sent=False))

    def _send(self, real_channel: RealChannel) -> None:
        try:
            carrier = self.member.carrier(real_channel)
            make = _channel._channel_managed_call_management(carrier.channel._call_state)
            self._make_real_call(carrier, make, self._on_real_event)
        except BaseException:
            real_channel.calls.discard(self)
            raise

    def _on_real_event(self, event: Any) -> bool:  # type: ignore[override]
        """Handles an event of the underlying cygrpc call, which this object wraps.

        Returns whether that cygrpc call has no more events to come.
        """
        status = event.batch_operations[-1]
        if status.code() == OK:
            self._note_success()
            return self._on_event(event)
        if not self._was_refused(status):
            return self._on_event(self._follow(event))
        with self._lock:
            self._drop_real_call()
        self._route_again()
        return True

    def _expire(self) -> None:
        if not self._real and (connection := self._connection()):
            self._end_now(connection.expire(self))

    def _end_now(self, ending: Ending) -> None:
        with self._lock:
            connection = self._connection()
            if self._real or not connection:
                return
            connection.timetable.cancel(self._alarm)
            self.ending = self.shown = ending
            event = self._make_last_event()
        self._on_event(event)


class BackgroundStream(BackgroundCall):
    """A call that streams its responses, or a future of one that streams its requests."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._replay = Replay()

    def _send(self, real_channel: RealChannel) -> None:
        super()._send(real_channel)
        self._begin_replay()

    def _on_real_event(self, event: Any) -> bool:  # type: ignore[override]
        events = self._take_stream_event(event)
        if events is None:
            self._route_again()
            return True
        is_last = False
        for one in events:
            is_last = self._on_event(self._follow(one))
        return is_last
