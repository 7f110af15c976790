"""Stand-ins for cygrpc's calls, beneath grpcio's own futures, streams and errors."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from grpc import _channel, _common
from grpc._cython import cygrpc

from ._calls import CANCELLED, INTERNAL, OK, UNAVAILABLE, Call, Ending, make_ending
from ._connection import Connection
from ._credentials import with_timed_plugins
from ._handle import Handle
from ._inner import Inner
from ._status import Result
from ._threads import Signal

_IS_SET = cygrpc.InitialMetadataFlags.wait_for_ready_explicitly_set
_WAITS = cygrpc.InitialMetadataFlags.wait_for_ready
_WAITS_AS_SET = int(_WAITS | _IS_SET)
_STATUS = cygrpc.OperationType.receive_status_on_client
_WRITE = cygrpc.OperationType.send_message
_INITIAL_METADATA = cygrpc.OperationType.receive_initial_metadata
_SendInitialMetadata = cygrpc.SendInitialMetadataOperation

_CLOSED = "Cannot invoke RPC on closed channel!"

Batch = Sequence[Any]


class _Call(Call):
    _real: Any = None
    _heard = False
    _handle: Handle | None  # until it has ended
    _first: Any  # the operation that sends its metadata

    def __init__(self, handle: Handle, method: bytes, deadline: float | None, first: Batch) -> None:
        if handle.is_closed:
            raise ValueError(_CLOSED)
        self._handle, self.method, self.deadline, self._first = handle, method, deadline, first[0]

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
        if self._real:
            self._real.cancel(UNAVAILABLE, message)

    def _prepare(
        self, inner: Inner, first: Batch, credentials: Any, rest: tuple[Any, ...]
    ) -> tuple[Batch, Any, tuple[Any, ...]]:
        if self.waits_in_grpc and inner.has_mutator:
            sends = self._first
            first = (
                _SendInitialMetadata(sends._initial_metadata, sends._flags | _WAITS_AS_SET),
                *first[1:],
            )
        if credentials is not None:
            self.plugins = []
            credentials = with_timed_plugins(credentials, self.plugins)
        if len(rest) > 1 and rest[1]:  # a registered method has a handle for each channel
            rest = (rest[0], inner.core.get_registered_call_handle(self.method), *rest[2:])
        return first, credentials, rest

    def _follow(self, event: Any) -> Any:
        last = event.batch_operations[-1]
        kind = last.type()
        if kind != _STATUS:
            self._heard |= kind == _INITIAL_METADATA
            if kind == _WRITE and event.success and (owner := self._handle) and owner.connection:
                owner.connection.note_write(self)
            return event
        code = last.code()
        handle, self._handle, inner = self._handle, None, self.inner
        assert inner
        if code == OK:
            inner.calls.discard(self)
            inner.answered_at = time.monotonic()
        elif handle and handle.connection:
            self.shown = handle.connection.explain(self, code, last.details(), last.error_string())
        if not self.shown:
            return event
        status = Result(self.shown, last.trailing_metadata(), _STATUS)
        return SimpleNamespace(batch_operations=(*event.batch_operations[:-1], status))

    def _give_up(self) -> None:
        self._handle = None
        if self.inner:
            self.inner.calls.discard(self)


class BlockingCall(_Call):
    """One that its caller waits for."""

    _fate: Inner | Ending | None = None
    _over: Signal | None = None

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
        *rest: Any,
    ) -> None:
        first = batches[0][0]
        super().__init__(handle, method, deadline, first)
        fate = handle.route(self) or self._wait()
        if isinstance(fate, tuple):
            state = _channel._RPCState(
                (), (), (), _common.CYGRPC_STATUS_CODE_TO_STATUS_CODE[fate.code], fate.message
            )
            state.debug_error_string = fate.note
            raise _channel._InactiveRpcError(state)
        try:
            first, credentials, rest = self._prepare(fate, first, credentials, rest)
            batches = ((first, None), *batches[1:])
            self._real = fate.core.segregated_call(
                flags, method, host, self.deadline, metadata, credentials, batches, *rest
            )
        except BaseException:
            self._give_up()
            raise

    def next_event(self) -> Any:
        try:
            return self._follow(self._real.next_event())
        except BaseException:
            self._give_up()
            raise

    def operate(self, operations: Batch, tag: object) -> bool:
        self.is_writing |= operations[0].type() == _WRITE
        return bool(self._real.operate(operations, tag))

    def cancel(self, code: int, details: str) -> None:
        self._real.cancel(code, details)

    def start(self, inner: Inner) -> None:
        self._settle(inner)
        if self.ending:  # its caller was interrupted
            inner.calls.discard(self)

    def end(self, ending: Ending) -> None:
        self._settle(ending)

    def _settle(self, fate: Inner | Ending) -> None:
        self._fate = fate
        if self._over:
            self._over.set()

    def _wait(self) -> Inner | Ending:
        connection = self._handle and self._handle.connection
        assert connection
        self._over = Signal()
        try:
            while self._fate is None:
                self._over.wait()
        except BaseException:
            self.ending = make_ending(CANCELLED, "", None, never_sent=True)
            connection.service.post(connection.calls.remove, self)
            self._give_up()
            raise
        return self._fate


class BackgroundCall(_Call):
    """One behind a future or a stream. While it waits, its operations are kept here."""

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
    ) -> None:
        super().__init__(handle, method, deadline, batches[0])
        self._arguments = (flags, host, metadata, credentials, rest)
        self._batches, self._on_event = list(batches), on_event
        self._context = contextvars.copy_context()
        self._lock = threading.RLock()
        fate = handle.route(self)
        if isinstance(fate, Inner):
            self._send(fate)
        elif fate:
            self.ending = self.shown = fate
            self._deliver()  # nobody can have added a callback yet

    def operate(self, operations: Batch, on_event: object) -> bool:
        if not self._real:
            with self._lock:
                if not self._real:
                    if not self.ending:
                        self._batches.append(operations)
                    return not self.ending
        if is_write := operations[0].type() == _WRITE:
            self.is_writing = True
        return bool(self._real.operate(operations, self._pass_on if is_write else on_event))

    def cancel(self, code: int, details: str) -> None:
        with self._lock:
            if self._real:
                self._real.cancel(code, details)
            elif connection := self._connection():
                self.end(connection.calls.describe(code, f"{details} It was waiting for "))
                connection.service.post(connection.calls.remove, self)

    def start(self, inner: Inner) -> None:
        with self._lock:
            if self.ending:
                return inner.calls.discard(self)
            connection = self._connection()
            try:
                self._context.run(self._send, inner)
            except Exception as error:
                assert connection
                self.ending = make_ending(
                    CANCELLED if connection.is_closed else INTERNAL,
                    str(error),
                    None,
                    never_sent=False,
                )
                connection.completions.add(self._deliver)

    def end(self, ending: Ending) -> None:
        with self._lock:
            if not self.ending and (connection := self._connection()):
                self.ending = self.shown = ending
                connection.service.post(connection.completions.add, self._deliver)

    def _connection(self) -> Connection | None:
        return self._handle.connection if self._handle else None

    def _send(self, inner: Inner) -> None:
        flags, host, metadata, credentials, rest = self._arguments
        try:
            first, credentials, rest = self._prepare(inner, self._batches[0], credentials, rest)
            self._real = _channel._channel_managed_call_management(inner.channel._call_state)(
                flags,
                self.method,
                host,
                self.deadline,
                metadata,
                credentials,
                (first, *self._batches[1:]),
                self._pass_on,
                *rest,
            )
        except BaseException:
            self._give_up()
            raise
        self._batches = []

    def _pass_on(self, event: Any) -> bool:
        return self._on_event(self._follow(event))

    def _deliver(self) -> None:
        assert self.ending
        batches, self._batches, self._handle = self._batches, [], None
        results = [Result(self.ending, (), one.type()) for batch in batches for one in batch]
        self._on_event(SimpleNamespace(batch_operations=results))
