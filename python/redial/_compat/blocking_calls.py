"""Stand-ins for the cygrpc calls on which the user's thread blocks until the response arrives.

Relies on: cygrpc's segregated calls, and the error that grpc._channel raises for one.
Shown by: tests/python/differential_test.py and tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence
from typing import Any

from grpc import _channel, _common
from grpc._cython import cygrpc

from .._base.attempt import TIMED_ATTEMPT
from .._base.threads import Signal
from .._supervised.calls import CANCELLED, OK, Ending, make_ending
from .._supervised.connection import Connection
from .._supervised.handle import Handle
from .additions import forwards_additions_of
from .real_channel import RealChannel
from .replay import Batch, Replay
from .threaded_call import ThreadedCall


@forwards_additions_of(getattr(cygrpc, "SegregatedCall", object))
class BlockingCall(ThreadedCall):
    """A call with one request, for which the user's thread blocks until the response arrives."""

    # The result of waiting for a connection: the channel to send the call on, or the status to end
    # it with. None until the wait is over.
    _fate: RealChannel | Ending | None = None
    _over: Signal | None = None

    @staticmethod
    def begin(
        handle: Handle,
        flags: int,
        method: bytes,
        host: Any,
        deadline: float | None,
        metadata: Any,
        credentials: Any,
        opening: Sequence[tuple[Batch, None]],
        *rest: Any,
        **named: Any,
    ) -> BlockingCall:
        """Stands in for `segregated_call` of a cygrpc channel. Returns once the call is sent."""
        kind: type[BlockingCall] = BlockingCall if len(opening) == 1 else BlockingUpload
        call = kind(handle, method, deadline, opening, opening[0][0][0])
        call._arguments = (flags, host, metadata, credentials, rest, named)
        if attempt := TIMED_ATTEMPT.get():
            attempt._add_call(call)
        try:
            ending = call._send()
        except BaseException:
            call._give_up()
            raise
        if ending:
            code = _common.CYGRPC_STATUS_CODE_TO_STATUS_CODE[ending.code]
            state = _channel._RPCState((), (), (), code, ending.message)
            state.debug_error_string = ending.note
            raise _channel._InactiveRpcError(state)
        return call

    def next_event(self) -> Any:
        try:
            while True:
                event = self._real.next_event()
                status = event.batch_operations[-1]
                if status.code() == OK:
                    self._note_success()
                    return event
                if not self._was_refused(status):
                    return self._follow(event)
                self._drop_real_call()
                if self._send():
                    return self._make_last_event()
        except BaseException:
            self._give_up()
            raise

    def cancel(self, code: int, details: str) -> None:
        self._is_cancelled = True
        if real := self._real:
            real.cancel(code, details)
        elif connection := self._connection():
            connection.withdraw(self)
            self.end(connection.endings.describe(code, f"{details} It was waiting for "))

    def start(self, real_channel: RealChannel) -> None:
        self._settle(real_channel)
        # The thread that made this RPC may already have given up on it, because of a deadline or a
        # cancellation, for example. `ending` is then set, and the RPC will never be sent. So the
        # RPC is removed from the channel's set of calls.
        if self.ending:
            real_channel.calls.discard(self)

    def end(self, ending: Ending) -> None:
        self._settle(ending)

    def _read_opening(self) -> list[Batch]:
        # Each batch of a blocking call is paired with a tag, which is always None.
        return [batch for batch, _ in self._opening]

    def _write_opening(self, batches: list[Batch]) -> None:
        self._opening = [(batch, None) for batch in batches]

    def _send(self) -> Ending | None:
        """Waits for a connection, and makes the cygrpc call on it.

        Returns None if the cygrpc call was made, and otherwise the status that ends this RPC.
        """
        assert self._handle
        fate = self._handle.route(self) or self._wait()
        if isinstance(fate, tuple):
            self.ending = self.shown = fate
            if self.real_channel:
                self.real_channel.calls.discard(self)
            return fate
        carrier = self.member.carrier(fate)
        self._make_real_call(carrier, carrier.cython_channel.segregated_call)
        # Another thread may have called cancel() before there was a cygrpc call to cancel.
        if self._is_cancelled:
            self._real.cancel(CANCELLED, "Cancelled")
        return None

    def _settle(self, fate: RealChannel | Ending) -> None:
        self._fate = fate
        if self._over:
            self._over.set()

    def _wait(self) -> RealChannel | Ending:
        connection = self._connection()
        assert connection
        self._over = Signal()
        try:
            while self._fate is None and not self._is_cancelled:
                if not self._over.wait(self.time_left()):
                    return connection.expire(self)
        except BaseException:
            self._stop_waiting(connection)
            raise
        fate, self._fate = self._fate, None
        return fate or self._stop_waiting(connection)

    def _stop_waiting(self, connection: Connection) -> Ending:
        self.ending = make_ending(CANCELLED, "Cancelled", None, never_sent=True)
        connection.withdraw(self)
        return self.ending


class BlockingUpload(BlockingCall):
    """A blocking call that streams its requests. grpcio writes them from a thread of its own."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._lock, self._replay = threading.RLock(), Replay()
        # The events that have been read from the cygrpc call, but not yet passed on to grpcio.
        self._events: collections.deque[Any] = collections.deque()

    def next_event(self) -> Any:
        try:
            while not self._events:
                events = self._take_stream_event(self._real.next_event())
                if events is not None:
                    self._events.extend(events)
                elif self._send():
                    with self._lock:
                        return self._make_last_event()
            return self._follow(self._events.popleft())
        except BaseException:
            self._give_up()
            raise

    def _send(self) -> Ending | None:
        ending = super()._send()
        if not ending:
            with self._lock:
                self._begin_replay()
        return ending
