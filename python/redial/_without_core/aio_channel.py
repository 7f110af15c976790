"""A channel of grpc.aio's own, with interceptors that hold calls while the server is away."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from .._base.ended_call import make_aio_error
from .._base.settings import Keywords, Settings
from .._types import Diagnosis
from .budget import Budget, time_left
from .plan import HEALTH_CHECK, Plan

State = grpc.ChannelConnectivity
_WAIT_FOR_REASON = 0.5


class _Gate:
    """Holds calls until the channel is ready. The four interceptors of a channel share one gate."""

    # Held strongly, since grpc.aio closes a channel that is dropped while an interceptor runs.
    channel: grpc.aio.Channel

    def __init__(self, plan: Plan) -> None:
        self._plan, self._budget = plan, Budget(plan)

    async def intercept(self, go_on: Any, details: Any, request: Any) -> Any:
        if self._plan.refusal:
            raise make_aio_error(grpc.StatusCode.INVALID_ARGUMENT, self._plan.refusal)
        method = details.method.decode() if isinstance(details.method, bytes) else details.method
        state = self.channel.get_state()
        self._budget.note_state(state)
        if state != State.READY and self._plan.waits(method, details.wait_for_ready):
            deadline = time.monotonic() + self._plan.shorten(method, details.timeout)
            await self._hold(self.channel, self._budget.release_time(deadline))
            details = grpc.aio.ClientCallDetails(
                details.method, time_left(deadline), details.metadata, details.credentials, None
            )
        return await go_on(details, request)

    async def _hold(self, channel: grpc.aio.Channel, until: float) -> None:
        async def await_ready() -> None:
            while (state := channel.get_state(try_to_connect=True)) != State.READY:
                await channel.wait_for_state_change(state)
                self._budget.note_state(channel.get_state())

        left = until - time.monotonic()
        if left > 0:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(await_ready(), None if left == math.inf else left)


class _Interceptor:
    def __init__(self, gate: _Gate) -> None:
        self._gate = gate

    async def _intercept(self, go_on: Any, details: Any, request: Any) -> Any:
        return await self._gate.intercept(go_on, details, request)


class _UnaryUnary(_Interceptor, grpc.aio.UnaryUnaryClientInterceptor):  # type: ignore[misc]
    intercept_unary_unary = _Interceptor._intercept


class _UnaryStream(_Interceptor, grpc.aio.UnaryStreamClientInterceptor):  # type: ignore[misc]
    intercept_unary_stream = _Interceptor._intercept


class _StreamUnary(_Interceptor, grpc.aio.StreamUnaryClientInterceptor):  # type: ignore[misc]
    intercept_stream_unary = _Interceptor._intercept


class _StreamStream(_Interceptor, grpc.aio.StreamStreamClientInterceptor):  # type: ignore[misc]
    intercept_stream_stream = _Interceptor._intercept


def _open(plan: Plan, settings: Settings, theirs: Callable[..., Any] | None) -> grpc.aio.Channel:
    gate, interceptors = _Gate(plan), list(settings.interceptors or ())
    if plan.changes_calls():
        # grpc.aio uses an interceptor for only one kind of call, so four are needed.
        interceptors += [
            one(gate) for one in (_UnaryUnary, _UnaryStream, _StreamUnary, _StreamStream)
        ]
    gate.channel = plan.open(grpc.aio, theirs, interceptors=interceptors)
    return gate.channel


def open_channel(
    settings: Settings, keywords: Keywords, theirs: Callable[..., Any] | None = None
) -> grpc.aio.Channel:
    """Opens an asyncio channel whose calls wait for the server to become reachable.

    redial.install() replaces grpc.aio.insecure_channel and grpc.aio.secure_channel. If the program
    called one of the replacements, `theirs` is the original function. It is used to open the
    channel.
    """
    return _open(Plan(settings, keywords), settings, theirs)


class Opening:
    """An asyncio channel on its way to its first connection. See Opening in _base/groups.py."""

    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        self._plan = Plan(settings, keywords)
        self.channel = _open(self._plan, settings, None)
        self._began = time.monotonic()
        self._was_ready = False
        self._reason: str | None = None  # gRPC's text for the latest failure to connect

    def start(self) -> None:
        self.channel.get_state(try_to_connect=True)

    @contextlib.contextmanager
    def watching(self, watcher: Callable[[], object]) -> Iterator[None]:
        task = asyncio.ensure_future(self._follow(watcher))
        try:
            yield
        finally:
            task.cancel()

    async def _follow(self, watcher: Callable[[], object]) -> None:
        while (state := self.channel.get_state(try_to_connect=True)) != State.READY:
            # In this state a call fails at once, and its details say why gRPC cannot connect.
            if state == State.TRANSIENT_FAILURE:
                check = self.channel.unary_unary(HEALTH_CHECK)
                call = check(b"", timeout=_WAIT_FOR_REASON, wait_for_ready=False)
                self._reason = await call.details()
                watcher()
            await self.channel.wait_for_state_change(state)
        self._was_ready = True
        watcher()

    def was_ready(self) -> bool:
        return self._was_ready

    def has_failed(self) -> bool:
        return self._reason is not None

    def has_stopped(self) -> bool:
        return self._plan.is_out_of_time(self._began, self.has_failed())

    def is_incurable(self) -> bool:
        return False

    def failure(self) -> tuple[str, Diagnosis]:
        return self._plan.describe_failure(self._reason or "", time.monotonic() - self._began)
