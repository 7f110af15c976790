"""Stand-ins for cygrpc's calls, beneath grpcio's own futures, streams and errors.

Relies on: the batches and events of cygrpc's calls, and
grpc._channel._channel_managed_call_management. It also ends a stream whose batches gRPC 1.51
has lost.
Shown by: tests/python/differential_test.py and tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import collections
import contextvars
import functools
import math
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from grpc import _channel, _common
from grpc._cython import cygrpc

from .._base.attempt import OUT_OF_TIME, TIMED_ATTEMPT
from .._base.threads import Signal
from .._supervised.calls import (
    AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR,
    CANCELLED,
    CHANNEL_CLOSED,
    DEADLINE_EXCEEDED,
    INTERNAL,
    OK,
    UNAVAILABLE,
    Call,
    Ending,
    make_ending,
)
from .._supervised.connection import Connection
from .._supervised.handle import Handle
from .additions import StandInCall, for_real_channel, forwards_additions_of
from .credentials import with_timed_plugins
from .real_channel import RealChannel
from .replay import INITIAL_METADATA, STATUS, WRITE, Batch, Replay, renew
from .status import Result

_IS_SET = int(cygrpc.InitialMetadataFlags.wait_for_ready_explicitly_set)
_WAITS = int(cygrpc.InitialMetadataFlags.wait_for_ready)
# Maps each value of wait_for_ready to gRPC's initial-metadata flags.
_FLAGS = {None: 0, False: _IS_SET, True: _IS_SET | _WAITS}
_SendInitialMetadata = cygrpc.SendInitialMetadataOperation

_CLOSED = "Cannot invoke RPC on closed channel!"


class _Call(Call, StandInCall):
    """One call of the user's, which stands in for the Cython (cygrpc) call.

    While there is no connection, the call waits in Python and gRPC does not know of it. Once there
    is a connection, this object makes the underlying cygrpc call, `_real`. If the connection has
    just ended, gRPC fails that cygrpc call without sending it. This object then waits for the next
    connection and makes a new cygrpc call.
    """

    _heard = False
    _is_cancelled = False
    # Keeps a stream's batches of operations for as long as the stream might be restarted.
    _replay: Replay | None = None
    # A blocking unary call needs no lock, so it never sets this attribute.
    _lock: threading.RLock
    _on_real_event: Callable[[Any], bool] | None = None
    _handle: Handle | None  # None once the call has ended
    # The batches of operations with which each underlying cygrpc call is started.
    _opening: list[Batch]
    # Any extra positional arguments that grpcio passes to `operate`.
    _operate_rest: tuple[Any, ...] = ()
    # What grpcio passed to cygrpc: flags, host, metadata and credentials, and then any further
    # positional and keyword arguments.
    _arguments: tuple[Any, ...]
    # The operation that sends the call's initial metadata.
    _first: Any

    def __init__(
        self, handle: Handle, method: bytes, deadline: float | None, opening: list[Batch]
    ) -> None:
        if handle.is_closed:
            raise ValueError(_CLOSED)
        self._handle, self.method, self.deadline = handle, method, deadline
        self._opening, self._first = opening, opening[0][0]

    @property
    def wait_for_ready(self) -> bool | None:  # type: ignore[override]
        flags = self._first._flags
        return bool(flags & _WAITS) if flags & _IS_SET else None

    @property
    def metadata(self) -> Any:  # type: ignore[override]
        return self._first._initial_metadata

    def has_heard(self) -> bool:
        return self._heard

    def cancel_in_grpc(self, message: str) -> None:
        if real := self._real:
            real.cancel(UNAVAILABLE, message)

    def cancel(self, code: int, details: str) -> None:
        raise NotImplementedError

    def cancel_for_close(self) -> None:
        self.cancel(CANCELLED, CHANNEL_CLOSED)

    def cut_for_retry(self) -> None:
        self.cancel(DEADLINE_EXCEEDED, OUT_OF_TIME)

    def operate(self, operations: Batch, on_event: object, *rest: Any) -> bool:
        if is_write := operations[0].type() == WRITE:
            self.is_writing = True
        if self._replay:
            with self._lock:
                if self._replay:
                    self._operate_rest = rest
                    self._replay.add(operations)
                    return True
        if not self._real:
            return False
        follows = is_write and self.stays_in_grpc
        return bool(
            self._real.operate(operations, self._on_real_event if follows else on_event, *rest)
        )

    def _connection(self) -> Connection | None:
        handle = self._handle
        return handle.connection if handle else None

    def _make_real_call(
        self, carrier: RealChannel, make: Callable[..., Any], *batches: Any
    ) -> None:
        """Makes the cygrpc call on `carrier`, with the function `make`.

        `batches` are the arguments of `make` that follow the credentials.
        """
        flags, host, metadata, credentials, rest, named = self._arguments
        if credentials is not None:
            self.plugins = []
            credentials = with_timed_plugins(credentials, self.plugins)
        if named or any(rest):
            rest, named = for_real_channel(carrier.cython_channel, self.method, rest, named)
        self._real = make(
            flags, self.method, host, self.deadline, metadata, credentials, *batches, *rest, **named
        )
        if self._added_calls:
            self._replay_added_calls()

    def _first_batch(self, real_channel: RealChannel) -> Batch:
        """Returns the batch that starts the call, with its wait_for_ready flags adjusted.

        redial overrides the user's flags so that a call normally waits for a connection in Python,
        and not in gRPC's queue. `real_wait_for_ready` chooses the value.
        """
        first, flags = self._opening[0], self._first._flags
        if not (flags or self.stays_in_grpc or real_channel.has_service_config):
            return first
        flags = flags & ~(_IS_SET | _WAITS) | _FLAGS[self.real_wait_for_ready()]
        return (_SendInitialMetadata(self.metadata, flags), *first[1:])

    def _begin_replay(self) -> None:
        assert self._replay
        real, on_event = self._real, self._on_real_event
        self._replay.begin(
            lambda batch: bool(real.operate(batch, on_event, *self._operate_rest)),
            opening_batches=len(self._opening),
            may_restart=not self.stays_in_grpc,
        )

    def _was_refused(self, status: Any) -> bool:
        code = status.code()
        if code != UNAVAILABLE or self._is_cancelled or not (connection := self._connection()):
            return False
        is_unsent = connection.endings.is_refusal(code, status.details() or "")
        return is_unsent and connection.take_back(self)

    def _take_stream_event(self, event: Any) -> list[Any] | None:
        """Handles a stream's `event`, and returns the events to pass on to grpcio.

        Returns None if gRPC failed the stream unsent, so that it must be started again.
        """
        with self._lock:
            replay, last = self._replay, event.batch_operations[-1]
            if last.type() == STATUS and last.code() == UNAVAILABLE:
                # If a stream fails while gRPC 1.51 is restarting it, gRPC may never complete the
                # batches that were submitted during the restart. Cancelling the call completes
                # them, and does not change the status.
                self._real.cancel(UNAVAILABLE, "")
            if not replay:
                return [event]
            was_refused = replay.may_restart and last.type() == STATUS and self._was_refused(last)
            events = replay.take(event, was_refused)
            if events is None:
                self._drop_real_call()
            elif replay.is_over:
                self._replay = None
            return events

    def _drop_real_call(self) -> None:
        assert self.real_channel
        self.real_channel.calls.discard(self)
        self._real, self._opening = None, [renew(batch) for batch in self._opening]

    def _follow(self, event: Any) -> Any:
        """Updates this call from `event`, and returns the event to pass on to grpcio.

        If redial can diagnose why the call failed, the returned event's status has that diagnosis.
        """
        last = event.batch_operations[-1]
        kind = last.type()
        if kind != STATUS:
            self._heard |= kind == INITIAL_METADATA
            if kind == WRITE and self.stays_in_grpc and (connection := self._connection()):
                if event.success:
                    connection.note_write(self)
                else:
                    delay = AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR
                    connection.timetable.add(delay, self.cut_if_unanswered)
            return event
        code = last.code()
        if code == OK:
            self._note_success()
            return event
        handle, self._handle, self._opening = self._handle, None, []
        if handle and handle.connection:
            details, debug = last.details() or "", last.error_string() or ""
            self.shown = handle.connection.explain(self, code, details, debug)
        if not self.shown:
            return event
        status = Result(self.shown, last.trailing_metadata(), STATUS)
        return SimpleNamespace(batch_operations=(*event.batch_operations[:-1], status))

    def _note_success(self) -> None:
        self._handle, self._opening, real_channel = None, [], self.real_channel
        assert real_channel
        real_channel.calls.discard(self)
        real_channel.answered_at = time.monotonic()

    def _make_last_event(self) -> Any:
        """Returns the event that tells grpcio that this call has ended with `self.ending`.

        This is used when redial ends the call itself, for example because no connection came in
        time. There is then no cygrpc call to complete the batches that grpcio has submitted. So
        this one event completes all of them.
        """
        assert self.ending
        batches = [*self._opening, *(self._replay.unanswered() if self._replay else ())]
        self._opening, self._replay, self._handle = [], None, None
        results = [Result(self.ending, (), one.type()) for batch in batches for one in batch]
        return SimpleNamespace(batch_operations=results)

    def _give_up(self) -> None:
        self._handle = self._replay = None
        if self.real_channel:
            self.real_channel.calls.discard(self)


@forwards_additions_of(getattr(cygrpc, "SegregatedCall", object))
class BlockingCall(_Call):
    """A call with one request, for which the user's thread blocks until the response arrives."""

    # How the call's wait for a connection has ended, or None if it has not.
    _fate: RealChannel | Ending | None = None
    _over: Signal | None = None
    # The batches that start the cygrpc call, after the first. Each is paired with cygrpc's tag.
    _later_batches: tuple[tuple[Batch, None], ...] = ()

    @staticmethod
    def begin(
        handle: Handle,
        flags: int,
        method: bytes,
        host: Any,
        deadline: float | None,
        metadata: Any,
        credentials: Any,
        batches: Batch,
        *rest: Any,
        **named: Any,
    ) -> BlockingCall:
        """Stands in for `segregated_call` of a cygrpc channel. Returns once the call is sent."""
        if len(batches) == 1:
            call = BlockingCall(handle, method, deadline, [batches[0][0]])
        else:
            call = BlockingUpload(handle, method, deadline, [batch for batch, _ in batches])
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
        batches = ((self._first_batch(fate), None),) + self._later_batches
        self._make_real_call(carrier, carrier.cython_channel.segregated_call, batches)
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

    def __init__(
        self, handle: Handle, method: bytes, deadline: float | None, opening: list[Batch]
    ) -> None:
        super().__init__(handle, method, deadline, opening)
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
        self._later_batches = tuple((batch, None) for batch in self._opening[1:])
        ending = super()._send()
        if not ending:
            with self._lock:
                self._begin_replay()
        return ending


@forwards_additions_of(getattr(cygrpc, "IntegratedCall", object))
class BackgroundCall(_Call):
    """The call behind a future or a stream of responses. Its events go to a callback."""

    # While the call waits for a connection, this identifies the task in `connection.timetable` that
    # will end the call at its deadline.
    _alarm = 0

    def __init__(
        self,
        handle: Handle,
        flags: int,
        method: bytes,
        host: Any,
        deadline: float | None,
        metadata: Any,
        credentials: Any,
        batches: Batch,
        on_event: Callable[[Any], bool],
        *rest: Any,
        **named: Any,
    ) -> None:
        super().__init__(handle, method, deadline, list(batches))
        self._arguments = (flags, host, metadata, credentials, rest, named)
        # True if the requests, the responses or both are streamed.
        self._is_stream = len(batches) > 1
        if self._is_stream:
            self._replay = Replay()
        self._on_event = on_event
        self._context = contextvars.copy_context()
        self._lock = threading.RLock()
        with self._lock:
            if attempt := TIMED_ATTEMPT.get():
                attempt._add_call(self)
            fate = self._route()
            if isinstance(fate, RealChannel):
                self._send(fate)
        if isinstance(fate, Ending):
            self.ending = self.shown = fate
            # `on_event` runs the user's callbacks, so it is normally called on a background thread.
            # Here the user has not yet been given the future or stream, and cannot have added a
            # callback. So it is safe to call `on_event` on this thread.
            on_event(self._make_last_event())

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
            batches = (self._first_batch(real_channel), *self._opening[1:])
            self._make_real_call(carrier, make, batches, self._on_real_event)
        except BaseException:
            real_channel.calls.discard(self)
            raise
        if self._is_stream:
            self._begin_replay()

    def _on_real_event(self, event: Any) -> bool:  # type: ignore[override]
        """Handles an event of the underlying cygrpc call, which this object wraps.

        Returns whether that cygrpc call has no more events to come.
        """
        events: list[Any] | None = [event]
        if self._is_stream:
            events = self._take_stream_event(event)
        elif self._was_refused(event.batch_operations[-1]):
            with self._lock:
                self._drop_real_call()
            events = None
        if events is None:
            self._route_again()
            return True
        is_last = False
        for one in events:
            is_last = self._on_event(self._follow(one))
        return is_last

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
