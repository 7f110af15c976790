"""Wraps a real grpc.aio channel so that redial's background threads can use it.

Relies on: grpc.aio binding a channel to its maker's loop, and letting another thread read its
state.
Shown by: tests/python/aio_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import asyncio
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from .._supervised import service as _service
from . import constructors as _grpcio
from .real_channel import CONNECTING, PAUSE, Options, RealChannel

_POLL_EVERY = 0.0003


class AioRealChannel(RealChannel):
    _loop: Any

    @classmethod
    def open_on(
        cls,
        loop: asyncio.AbstractEventLoop | None,
        compression: grpc.Compression | None,
        interceptors: Sequence[Any] | None,
        uri: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
    ) -> AioRealChannel:
        """Opens a plain grpc.aio channel that is bound to `loop`."""
        # grpc.aio binds a channel to the loop of the thread that makes it. redial's background
        # thread has no loop, so it borrows the user's for a moment.
        is_borrowed = _service.current().is_current()
        if is_borrowed:
            asyncio.set_event_loop(loop)
        try:
            rest = (compression, interceptors)
            real_channel = cls(
                _grpcio.open_plain(_grpcio.ASYNCIO, uri, options, credentials, *rest)
            )
        finally:
            if is_borrowed:
                asyncio.set_event_loop(None)
        real_channel._loop = loop
        return real_channel

    def may_be_locked(self) -> bool:
        return False  # a grpc.aio channel has no lock

    def await_settling(self, last_state: int) -> int:
        # A blocking channel must wait inside gRPC, so that an old gRPC reads its sockets. grpc.aio
        # reads them on a thread of its own, so this can simply sleep and poll.
        unsettled, deadline = (last_state, CONNECTING), time.monotonic() + PAUSE
        while (state := self.state()) in unsettled and time.monotonic() < deadline:
            time.sleep(_POLL_EVERY)
        return state

    def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Options
    ) -> tuple[Iterator[bytes], Callable[[], object]]:
        answers: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()

        async def read() -> None:
            keywords = {"timeout": timeout, "metadata": metadata, "wait_for_ready": False}
            try:
                if timeout is not None:
                    return answers.put(await self.channel.unary_unary(method)(request, **keywords))
                async for answer in self.channel.unary_stream(method)(request, **keywords):
                    answers.put(answer)
            # The error is queued and not raised. If it were raised after a cancellation, asyncio
            # would log it.
            except Exception as error:
                answers.put(error)

        def take() -> Iterator[bytes]:
            try:
                while (answer := answers.get(timeout=timeout)) is not None:
                    if isinstance(answer, Exception):
                        raise answer
                    yield answer
            # `read` runs on the user's event loop. If that loop is not running, nothing is ever
            # queued, not even the RPC's own timeout error. That is why `get` has a timeout too.
            except queue.Empty:
                future.cancel()
                raise TimeoutError from None
            future.result()

        future = asyncio.run_coroutine_threadsafe(read(), self._loop)
        future.add_done_callback(lambda _: answers.put(None))
        return take(), future.cancel

    def is_unused(self) -> bool:
        return not self.calls

    def _close_channel(self) -> None:
        self.cython_channel.close()
