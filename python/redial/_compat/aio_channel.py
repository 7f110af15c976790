"""A grpc.aio channel in which redial's Handle takes the place of the Cython (cygrpc) channel.

This module and aio_call.py use grpcio's private names. `check_grpcio` checks that they exist.

Relies on: grpc.aio's Channel keeping cygrpc's in _channel and its loop in _loop.
Shown by: tests/python/aio_test.py and tests/python/other_grpcio_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import grpc
from grpc._cython import cygrpc
from grpc.aio import _channel

from .._base.settings import Keywords, Settings
from .._base.threads import LONGEST_FLUSH, call_on, start_thread
from .._supervised.handle import Handle
from .._supervised.jobs import Job
from .._supervised.opening import SupervisedOpening, open_like_grpcio
from .additions import for_real_channel, forwards_additions_of
from .aio_real_channel import AioRealChannel
from .aio_streams import AioCall
from .status import never_sent

_PATIENCE_OF_TEST = 5.0
_MADE_ON_ANOTHER_LOOP = (
    "This channel is attached to a different loop, which is not running. grpc.aio binds a channel "
    "to the event loop in which it is made, so make it in a coroutine, under asyncio.run()."
)


@forwards_additions_of(cygrpc.AioChannel)
class AioHandle(Handle):
    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        self.loop = loop = cygrpc.get_working_loop()
        super().__init__(
            settings,
            keywords,
            functools.partial(
                AioRealChannel.open_on, loop, settings.compression, settings.interceptors
            ),
        )
        self._is_closing = False
        self._on_connect_task: asyncio.Task[None] | None = None
        self.flushed: asyncio.Future[None] | None = None
        on_event: Any = self.on_event
        if on_event and inspect.iscoroutinefunction(on_event):
            self.on_event = lambda event: asyncio.run_coroutine_threadsafe(
                on_event(event), loop
            ).result()

    def model(self) -> Any:
        """Returns a plain grpc.aio channel that has the user's interceptors.

        The class Channel in this module skips grpcio's constructor, and copies the attributes of
        the returned channel instead. Only those attributes are needed, so the returned channel may
        already be closed.
        """
        if self.connection and not self.has_joined:
            return self.connection.channels.current.channel
        with contextlib.closing(self._open_real_channel("unix:/", [], None)) as unused:
            return unused.channel

    def _sharing_scope(self) -> object:
        return self.loop

    def call(
        self,
        method: bytes,
        deadline: float | None,
        credentials: Any,
        wait_for_ready: bool | None,
        *rest: Any,
        **named: Any,
    ) -> AioCall:
        if self._is_closing:
            raise grpc.aio.UsageError("Channel is closed.")
        if not self.loop.is_running() and asyncio._get_running_loop():
            # Awaiting the call would raise RuntimeError too, but with a less helpful message.
            raise RuntimeError(_MADE_ON_ANOTHER_LOOP)
        if (
            credentials is not None
            and self.connection
            and self._settings.credentials_kind == "plaintext"
        ):
            # Some versions of grpcio raise at once if call credentials are used on a plaintext
            # channel. A real call is created here only to trigger that exception. The call is never
            # started, so it opens no connection.
            real = self.real_channel().cython_channel
            real_rest, real_named = for_real_channel(real, method, rest, named)
            real.call(method, deadline, credentials, wait_for_ready, *real_rest, **real_named)
        return AioCall(self, self.loop, method, deadline, credentials, wait_for_ready, rest, named)

    async def watch_connectivity_state(
        self, state: int, deadline: float | None, *_: object
    ) -> bool:
        if self._is_closing:
            raise grpc.aio.UsageError("Channel is closed.")
        changed = self.until(lambda: self.check_connectivity_state() != state)
        try:
            await (
                changed if deadline is None else asyncio.wait_for(changed, deadline - time.time())
            )
        except asyncio.TimeoutError:
            return False
        return True

    async def until(self, condition: Callable[[], object]) -> None:
        changed = asyncio.Event()
        with self.watching(functools.partial(call_on, self.loop, changed.set)):
            while not condition():
                await changed.wait()
                changed.clear()

    def run_on_connect(self, job: Job) -> None:
        async def run(previous: asyncio.Task[None] | None) -> None:
            if previous:
                await asyncio.wait([previous])
            if not job.is_cancelled and self.on_connect and not self.is_closed:
                with self._in_on_connect(job):
                    if inspect.isawaitable(result := self.on_connect(self.channel)):
                        await result

        def begin() -> None:
            self._on_connect_task = self.loop.create_task(run(self._on_connect_task))

        call_on(self.loop, begin)

    def closing(self) -> None:
        self._is_closing = True

    def closed(self) -> bool:
        return self._is_closing

    def close(self, *_: object) -> None:
        was_closed, self._is_closing, self.is_closed = self.is_closed, True, True
        connection = self.own_connection()
        if connection and not was_closed and connection.leave(self.member):
            flushed = self.flushed = self.loop.create_future()
            connection.when_closed(functools.partial(call_on, self.loop, flushed.set_result, None))


class Channel(_channel.Channel):  # type: ignore[misc]
    def __init__(self, handle: AioHandle) -> None:
        self.__dict__.update(vars(handle.model()), _channel=handle)
        if handle.on_connect:
            handle.channel = self

    async def close(self, grace: float | None = None) -> None:
        await super().close(grace)
        handle = self._channel
        if flushed := handle.flushed:
            await asyncio.wait([flushed], timeout=LONGEST_FLUSH)
        task = handle._on_connect_task
        if task and task is not asyncio.current_task():
            task.cancel()
        handle.on_event = handle.channel = handle.flushed = None

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __del__(self) -> None:
        """Does nothing, because calls may outlive this object.

        The AioHandle closes the connection when it is collected, after the last call has ended.
        """


def open_channel(settings: Settings, keywords: Keywords, blank: Any = None) -> grpc.aio.Channel:
    return open_like_grpcio(AioHandle(settings, keywords), Channel, keywords, blank)


class Opening(SupervisedOpening):
    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        super().__init__(AioHandle(settings, keywords), Channel)


def check_grpcio() -> None:
    """Raises an exception if redial's asyncio channels cannot work with the installed grpcio.

    The first check is that the private names which redial uses in cygrpc still exist. The second
    starts an RPC of each of the four kinds, and redial fails each with a status of its own. grpcio
    must pass that status on to the caller.

    The RPCs run on a temporary event loop. They must not reach cygrpc, which would tie grpc.aio to
    that loop as well as to the program's.
    """
    for owner, names in (
        (cygrpc, "EOF"),
        (cygrpc.AioChannel, "call check_connectivity_state close"),
        (cygrpc._AioCall, "_status _initial_metadata initial_metadata add_done_callback cancel"),
        (cygrpc._AioCall, "unary_unary initiate_unary_stream stream_unary initiate_stream_stream"),
        (cygrpc._AioCall, "receive_serialized_message send_serialized_message send_receive_close"),
    ):
        for name in names.split():
            getattr(owner, name)
    outcome: Future[None] = Future()

    def run_on_own_loop() -> None:
        try:
            with contextlib.closing(asyncio.new_event_loop()) as loop:
                outcome.set_result(loop.run_until_complete(_fail_calls(channel, handle)))
        except BaseException as error:
            outcome.set_exception(RuntimeError(repr(error)))

    handle = AioHandle(Settings("", None, None, {}), {})
    with contextlib.closing(handle.real_channel()):
        channel = Channel(handle)
        start_thread("self-test", run_on_own_loop)
        outcome.result(_PATIENCE_OF_TEST)


async def _fail_calls(channel: Channel, handle: AioHandle) -> None:
    handle.loop = channel._loop = asyncio.get_running_loop()
    for call in (
        channel.unary_unary("/a/b")(b""),
        channel.unary_stream("/a/b")(b""),
        channel.stream_unary("/a/b")(),
        channel.stream_stream("/a/b")(),
    ):
        try:
            await (call.read() if hasattr(call, "read") else call)
        except grpc.aio.AioRpcError as error:
            if never_sent(error.with_traceback(None)):
                continue
        raise AttributeError("its calls do not end as they did")
