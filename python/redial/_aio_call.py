"""A stand-in for cygrpc's asyncio call, beneath grpc.aio's own calls and errors."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Callable
from typing import Any

from grpc._cython import cygrpc
from grpc.aio._call import _create_rpc_error

from ._aio_inner import call_on
from ._calls import CANCELLED, OK, UNAVAILABLE, Call, Ending, make_ending
from ._credentials import with_timed_plugins
from ._handle import Handle
from ._inner import Inner
from ._status import Result


class AioCall(Call):
    """The real call is made when it may go. Only the methods of Call are for other threads."""

    _real: Any = None
    _status: Any = None
    _is_cancelled_here = False
    _is_held = False
    _cause: BaseException | None = None  # from the user's request iterator

    def __init__(
        self,
        handle: Handle,
        loop: asyncio.AbstractEventLoop,
        method: bytes,
        deadline: float | None,
        credentials: Any,
        wait_for_ready: bool | None,
        rest: tuple[Any, ...],
    ) -> None:
        self._channel = handle
        self._loop = loop
        self.method, self.deadline, self.wait_for_ready = method, deadline, wait_for_ready
        self._credentials, self._rest = credentials, rest
        self._callbacks: list[Callable[[], object]] = []
        self._waiters: list[asyncio.Future[None]] = []

    def start(self, inner: Inner) -> None:
        call_on(self._loop, self._on_wait_over, inner)

    def end(self, ending: Ending) -> None:
        call_on(self._loop, self._on_wait_over, ending)

    def cancel_in_grpc(self, message: str) -> None:
        def cancel() -> None:
            if self._real and not self._status:
                self._show(self.ending or make_ending(UNAVAILABLE, message, None, never_sent=False))
                self._real.cancel(message)

        call_on(self._loop, cancel)

    def has_heard(self) -> bool:
        return self._real is not None and self._real._initial_metadata is not None

    # The rest is as in cygrpc.

    async def unary_unary(self, request: bytes, metadata: Any, *rest: Any) -> Any:
        if self._route(metadata) or await self._await_real():
            return await self._real.unary_unary(request, metadata, *rest)

    async def initiate_unary_stream(self, request: bytes, metadata: Any, *rest: Any) -> None:
        if self._route(metadata) or await self._await_real():
            await self._real.initiate_unary_stream(request, metadata, *rest)

    async def stream_unary(self, metadata: Any, on_sent: Callable[[], object], *rest: Any) -> Any:
        if self._route(metadata) or await self._await_real():
            return await self._real.stream_unary(metadata, on_sent, *rest)
        on_sent()

    async def initiate_stream_stream(
        self, metadata: Any, on_sent: Callable[[], object], *rest: Any
    ) -> None:
        if self._route(metadata) or await self._await_real():
            await self._real.initiate_stream_stream(metadata, on_sent, *rest)
        else:
            on_sent()

    async def receive_serialized_message(self) -> Any:
        return await self._real.receive_serialized_message() if self._real else cygrpc.EOF

    async def send_serialized_message(self, message: bytes) -> None:
        if self._real:
            self.is_writing = True
            await self._real.send_serialized_message(message)
            if connection := self._channel.connection:
                connection.note_write(self)
            if self.first_written_on < 0:  # which must not reach its next write
                await self.status()
                raise _create_rpc_error(self._initial_metadata or (), self._status)

    async def send_receive_close(self) -> None:
        if await self._await_real():
            await self._real.send_receive_close()

    async def initial_metadata(self) -> Any:
        return await self._real.initial_metadata() if await self._await_real() else ()

    @property
    def _initial_metadata(self) -> Any:
        return self._real._initial_metadata if self._real else ()

    async def status(self) -> Any:
        while not self._status:
            await self._next_change()
        return self._status

    def done(self) -> bool:
        return self._status is not None

    def is_ok(self) -> bool:
        return self._status is not None and self._status.code() == OK

    def cancelled(self) -> bool:
        if self._cause and isinstance(error := sys.exc_info()[1], asyncio.CancelledError):
            error.__cause__ = self._cause
        return self._status is not None and self._status.code() == CANCELLED

    def is_locally_cancelled(self) -> bool:
        if self._cause:  # grpcio asks this only to raise the same, with no cause
            raise asyncio.CancelledError from self._cause
        return self._is_cancelled_here

    def cancel(self, details: str) -> None:
        # When the user's iterator raises, grpcio calls this while it handles the exception.
        if isinstance(error := sys.exc_info()[1], Exception):
            self._cause = error
        self._is_cancelled_here = True
        if self._real:
            return self._real.cancel(details)  # type: ignore[no-any-return]
        self.ending = make_ending(CANCELLED, details, None, never_sent=True)
        if self._is_held and (connection := self._channel.connection):
            self.ending = connection.calls.describe(CANCELLED)._replace(message=details)
            connection.service.post(connection.calls.remove, self)
        self._show(self.ending)

    def set_internal_error(self, text: str) -> None:
        self._real.set_internal_error(text)

    def add_done_callback(self, callback: Callable[[], object]) -> None:
        callback() if self._status else self._callbacks.append(callback)

    def time_remaining(self) -> float | None:
        return None if self.deadline is None else max(0, self.deadline - time.time())

    def __repr__(self) -> str:
        if self.shown:
            return f'<_AioCall of RPC that terminated with:\n\tdetails = "{self.shown.message}"\n>'
        return repr(self._real) if self._real else "<_AioCall object>"

    def _route(self, metadata: Any) -> bool:
        if self._status:
            return False
        self.metadata = metadata
        fate = self._channel.route(self)
        if fate is None:
            self._is_held = True
        else:
            self._settle(fate)
        return self._real is not None

    def _on_wait_over(self, fate: Inner | Ending) -> None:
        if not self._status:
            try:
                self._settle(fate)
            except Exception as error:  # the channel has been closed meanwhile
                self._show(make_ending(CANCELLED, str(error), None, never_sent=True))
        elif self.inner:
            self.inner.calls.discard(self)

    def _settle(self, fate: Inner | Ending) -> None:
        if isinstance(fate, Ending):
            return self._show(fate)
        credentials = self._credentials
        if credentials is not None:
            self.plugins = []
            credentials = with_timed_plugins(credentials, self.plugins)
        waits = (self.waits_in_grpc and fate.has_mutator) or self.wait_for_ready
        self._real = fate.core.call(self.method, self.deadline, credentials, waits, *self._rest)
        # It never drops a callback, so this one lets go of the call by itself.
        once = [self._on_done]
        self._real.add_done_callback(lambda: once and once.pop()())
        if self._waiters:
            self._wake()

    def _on_done(self) -> None:
        status, connection = self._real._status, self._channel.connection
        if self._status or not connection:
            return
        code = status.code()
        if code == OK and self.inner:
            self.inner.calls.discard(self)
            self.inner.answered_at = time.monotonic()
        elif ending := connection.explain(
            self, code, status.details() or "", status.debug_error_string() or ""
        ):
            return self._show(ending, status.trailing_metadata())
        self._set_status(status)

    def _show(self, ending: Ending, trailing_metadata: Any = ()) -> None:
        if self.inner:
            self.inner.calls.discard(self)
        self.shown = ending
        self._set_status(Result(ending, trailing_metadata))

    def _set_status(self, status: Any) -> None:
        self._status = status
        if self._waiters:
            self._wake()
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()

    async def _await_real(self) -> bool:
        while not self._real and not self._status:
            await self._next_change()
        return self._real is not None

    def _next_change(self) -> asyncio.Future[None]:
        self._waiters.append(self._loop.create_future())
        return self._waiters[-1]

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
