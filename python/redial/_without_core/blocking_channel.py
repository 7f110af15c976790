"""A blocking channel around one of grpcio's, which holds calls while the server is away."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from grpc import ChannelConnectivity as State

from .._base.attempt import TIMED_ATTEMPT
from .._base.ended_call import EndedCall
from .._base.settings import Keywords, Settings
from .._base.threads import Signal, start_thread
from .._types import Diagnosis
from .budget import time_left
from .gate import Gate
from .held_call import HeldCall
from .plan import HEALTH_CHECK, Plan

# The parameters that follow the request, in each of grpcio's ways to make a call.
_PARAMETERS = ("timeout", "metadata", "credentials", "wait_for_ready", "compression")
_WAIT_FOR_REASON = 0.5


class Channel(grpc.Channel):  # type: ignore[misc]
    def __init__(self, plan: Plan, real: grpc.Channel) -> None:
        self._plan, self._real, self._gate = plan, real, Gate(plan, real)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_real"), name)

    def subscribe(self, callback: Callable[[State], object], try_to_connect: bool = False) -> None:
        self._real.subscribe(callback, try_to_connect and not self._plan.refusal)

    def unsubscribe(self, callback: Callable[[State], object]) -> None:
        self._real.unsubscribe(callback)

    def unary_unary(self, method: str, *rest: Any, **named: Any) -> grpc.UnaryUnaryMultiCallable:
        return _UnaryUnary(self, method, self._real.unary_unary(method, *rest, **named))

    def unary_stream(self, method: str, *rest: Any, **named: Any) -> grpc.UnaryStreamMultiCallable:
        return _UnaryStream(self, method, self._real.unary_stream(method, *rest, **named))

    def stream_unary(self, method: str, *rest: Any, **named: Any) -> grpc.StreamUnaryMultiCallable:
        return _StreamUnary(self, method, self._real.stream_unary(method, *rest, **named))

    def stream_stream(
        self, method: str, *rest: Any, **named: Any
    ) -> grpc.StreamStreamMultiCallable:
        return _StreamStream(self, method, self._real.stream_stream(method, *rest, **named))

    def close(self) -> None:
        was_closed = self._gate.is_closed
        self._gate.close()
        if self._gate.state is None:
            self._real.close()
        elif not was_closed:
            # close() can block for 0.2 s, waiting for grpcio's thread that polls the channel's
            # state. So it runs on another thread, or on this one if none can be started.
            with contextlib.suppress(RuntimeError):
                return start_thread("close", self._real.close)
            self._real.close()

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Unsubscribes from the real channel's state.

        Otherwise grpcio's thread that follows the state would keep the real channel alive for ever.
        """
        self._gate.close()


class _Method:
    def __init__(self, channel: Channel, name: str | bytes, real: Any) -> None:
        self._channel, self._real = channel, real
        self._name = name.decode() if isinstance(name, bytes) else name

    def _read_arguments(
        self, given: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[Any, float | None]:
        """Moves every argument but the request into `named`, and returns (request, deadline).

        If the RPC must first wait for a connection, the deadline is the RPC's own, on the clock of
        time.monotonic(). If the RPC can start now, the deadline is None.
        """
        channel = self._channel
        if channel._gate.is_closed:
            raise ValueError("Cannot invoke RPC on closed channel!")
        named.update(zip(_PARAMETERS, given[1:]))
        if given:
            request = given[0]
        else:
            request = named.pop("request" if "request" in named else "request_iterator")
        plan = channel._plan
        if channel._gate.state == State.READY or not plan.waits(
            self._name, named.get("wait_for_ready")
        ):
            return request, None
        return request, time.monotonic() + plan.shorten(self._name, named.get("timeout"))

    def _begin(
        self, make: Callable[..., Any], given: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        """Starts a future or a stream of responses, without blocking."""
        channel = self._channel
        request, deadline = self._read_arguments(given, named)
        if channel._plan.refusal:
            return EndedCall(grpc.StatusCode.INVALID_ARGUMENT, channel._plan.refusal)
        cutter = _Cutter()
        if attempt := TIMED_ATTEMPT.get():
            attempt._add_call(cutter)
        if deadline is None:
            call = make(request, **named)
        else:
            call = HeldCall(
                channel._gate, functools.partial(self._make_late, make, request, named), deadline
            )
        if attempt:
            cutter.follow(call)
        return call

    def _make_late(
        self, make: Any, request: Any, named: dict[str, Any], timeout: float | None
    ) -> Any:
        """Makes a call that has finished waiting for a connection.

        This is a method so that the waiting call refers to `self`, which keeps the channel alive.
        """
        return make(request, **{**named, "timeout": timeout})


class _Cutter:
    """Cancels an RPC that was started inside redial.retry(), when retry's `timeout` runs out."""

    _call: Any = None
    _is_due = False

    def follow(self, call: Any) -> None:
        self._call = call
        # The attempt refers to this _Cutter only weakly. The callback does nothing but keep the
        # _Cutter alive until the call ends.
        call.add_callback(lambda: self)
        if self._is_due:
            call.cancel()

    def cut_for_retry(self) -> None:
        self._is_due = True
        if self._call is not None:
            self._call.cancel()


class _OneResponse(_Method):
    def __call__(self, *given: Any, **named: Any) -> Any:
        return self.with_call(*given, **named)[0]

    def future(self, *given: Any, **named: Any) -> Any:
        return self._begin(self._real.future, given, named)

    def with_call(self, *given: Any, **named: Any) -> Any:
        # Two cases go through `self.future()`. TIMED_ATTEMPT is set inside a redial.retry that has
        # a timeout. That timeout may have to cancel the call, and only a future can be cancelled.
        # `refusal` is set if the channel cannot honour a proxy or source address setting. Every
        # call must then fail, and `self.future()` already produces that error.
        if TIMED_ATTEMPT.get() or self._channel._plan.refusal:
            future = self.future(*given, **named)
            return future.result(), future
        request, deadline = self._read_arguments(given, named)
        if deadline is not None:
            self._wait(deadline)
            named["timeout"] = time_left(deadline)
        return self._real.with_call(request, **named)

    def _wait(self, deadline: float) -> None:
        gate, released = self._channel._gate, Signal()
        try:
            gate.hold(released.set, deadline)
            released.wait()
        finally:
            gate.withdraw(released.set)
        if gate.is_closed:
            raise EndedCall(grpc.StatusCode.CANCELLED, "Channel closed!")


class _StreamOfResponses(_Method):
    def __call__(self, *given: Any, **named: Any) -> Any:
        return self._begin(self._real, given, named)


class _UnaryUnary(_OneResponse, grpc.UnaryUnaryMultiCallable):  # type: ignore[misc]
    pass


class _StreamUnary(_OneResponse, grpc.StreamUnaryMultiCallable):  # type: ignore[misc]
    pass


class _UnaryStream(_StreamOfResponses, grpc.UnaryStreamMultiCallable):  # type: ignore[misc]
    pass


class _StreamStream(_StreamOfResponses, grpc.StreamStreamMultiCallable):  # type: ignore[misc]
    pass


def open_channel(
    settings: Settings, keywords: Keywords, theirs: Callable[..., Any] | None = None
) -> grpc.Channel:
    """Opens a blocking channel whose calls wait for the server to become reachable.

    redial.install() replaces grpc.insecure_channel and grpc.secure_channel. If the program called
    one of the replacements, `theirs` is the original function. It is used to open the underlying
    grpcio channel.
    """
    plan = Plan(settings, keywords)
    real = plan.open(grpc, theirs)
    return Channel(plan, real) if plan.changes_calls() or not theirs else real


class Opening:
    """Opens a channel for `redial.connect` and the like, and reports whether it has connected yet.

    This implements the Opening protocol in _base/groups.py.
    """

    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        self._plan = Plan(settings, keywords)
        self.channel = Channel(self._plan, self._plan.open(grpc))
        self._gate = self.channel._gate
        self._began = time.monotonic()

    def start(self) -> None:
        self._gate.dial()

    @contextlib.contextmanager
    def watching(self, watcher: Callable[[], object]) -> Iterator[None]:
        self._gate.watchers.add(watcher)
        try:
            yield
        finally:
            self._gate.watchers.discard(watcher)

    def was_ready(self) -> bool:
        return self._gate.has_been_ready

    def has_failed(self) -> bool:
        return self._gate.has_failed

    def has_stopped(self) -> bool:
        return self._plan.is_out_of_time(self._began, self.has_failed())

    def is_incurable(self) -> bool:
        return False

    def failure(self) -> tuple[str, Diagnosis]:
        reason = ""
        # In this state a call fails at once, and its details say why gRPC cannot connect.
        if self._gate.state == State.TRANSIENT_FAILURE:
            call = self.channel._real.unary_unary(HEALTH_CHECK).future(b"", _WAIT_FOR_REASON)
            reason = call.details() or ""
        return self._plan.describe_failure(reason, time.monotonic() - self._began)
