"""What the stand-ins for cygrpc's calls have in common, on a channel that does not use asyncio.

Relies on: the batches and events of cygrpc's calls. It also ends a stream whose batches gRPC 1.51
has lost.
Shown by: tests/python/differential_test.py and tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from grpc._cython import cygrpc

from .._base.attempt import OUT_OF_TIME
from .._supervised.calls import (
    AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR,
    CANCELLED,
    CHANNEL_CLOSED,
    DEADLINE_EXCEEDED,
    OK,
    UNAVAILABLE,
    Call,
)
from .._supervised.connection import Connection
from .._supervised.handle import Handle
from .additions import StandInCall, for_real_channel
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


class ThreadedCall(Call, StandInCall):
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
    # Any extra positional arguments that grpcio passes to `operate`.
    _operate_rest: tuple[Any, ...] = ()
    # What grpcio passed to cygrpc: flags, host, metadata and credentials, and then any further
    # positional and keyword arguments.
    _arguments: tuple[Any, ...]
    # The operation that sends the call's initial metadata.
    _first: Any
    # The batches of operations with which each underlying cygrpc call is started, in the form in
    # which grpcio passed them. `_read_opening` and `_write_opening` convert that form.
    _opening: Sequence[Any]

    def __init__(
        self, handle: Handle, method: bytes, deadline: float | None, opening: Any, first: Any
    ) -> None:
        if handle.is_closed:
            raise ValueError(_CLOSED)
        self._handle, self.method, self.deadline = handle, method, deadline
        self._opening, self._first = opening, first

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

    def _read_opening(self) -> list[Batch]:
        return list(self._opening)

    def _write_opening(self, batches: list[Batch]) -> None:
        self._opening = batches

    def _make_real_call(self, carrier: RealChannel, make: Callable[..., Any], *more: Any) -> None:
        """Makes the cygrpc call on `carrier`, with the function `make`.

        `more` are passed to `make` just after the batches, ahead of grpcio's remaining arguments.
        """
        flags, host, metadata, credentials, rest, named = self._arguments
        if self._first._flags or self.stays_in_grpc or carrier.has_service_config:
            self._override_wait_for_ready()
        if credentials is not None:
            self.plugins = []
            credentials = with_timed_plugins(credentials, self.plugins)
        if named or any(rest):
            rest, named = for_real_channel(carrier.cython_channel, self.method, rest, named)
        self._real = make(
            flags,
            self.method,
            host,
            self.deadline,
            metadata,
            credentials,
            self._opening,
            *more,
            *rest,
            **named,
        )
        if self._added_calls:
            self._replay_added_calls()

    def _override_wait_for_ready(self) -> None:
        """Replaces the wait_for_ready flags in the batch that starts the call.

        The aim is that a call normally waits for a connection in Python, and not in gRPC's queue.
        `real_wait_for_ready` chooses the value. `_first` keeps the user's own flags.
        """
        first_batch, *later = self._read_opening()
        flags = self._first._flags & ~(_IS_SET | _WAITS) | _FLAGS[self.real_wait_for_ready()]
        first_batch = (_SendInitialMetadata(self.metadata, flags), *first_batch[1:])
        self._write_opening([first_batch, *later])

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
        self._real = None
        self._write_opening([renew(batch) for batch in self._read_opening()])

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
        handle, self._handle, self._opening = self._handle, None, ()
        if handle and handle.connection:
            details, debug = last.details() or "", last.error_string() or ""
            self.shown = handle.connection.explain(self, code, details, debug)
        if not self.shown:
            return event
        status = Result(self.shown, last.trailing_metadata(), STATUS)
        return SimpleNamespace(batch_operations=(*event.batch_operations[:-1], status))

    def _note_success(self) -> None:
        self._handle, self._opening, real_channel = None, (), self.real_channel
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
        batches = self._read_opening()
        if self._replay:
            batches += self._replay.unanswered()
        self._opening, self._replay, self._handle = (), None, None
        results = [Result(self.ending, (), one.type()) for batch in batches for one in batch]
        return SimpleNamespace(batch_operations=results)

    def _give_up(self) -> None:
        self._handle = self._replay = None
        if self.real_channel:
            self.real_channel.calls.discard(self)
