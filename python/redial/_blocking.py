"""A channel of grpcio's blocking kind, with a Handle in the place of cygrpc's.

This and the calls beneath it rest on grpcio's private names. `check_grpcio` tries them out.
"""

from __future__ import annotations

import functools
import time
import weakref
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import grpc
from grpc import _channel
from grpc._cython import cygrpc

from ._blocking_calls import BackgroundCall, BlockingCall
from ._handle import Handle
from ._inner import Inner
from ._jobs import Job
from ._settings import Keywords, Settings
from ._status import never_sent
from ._threads import LONGEST_FLUSH, Serial, Signal


class BlockingHandle(Handle):
    uses_twins = True

    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        super().__init__(
            settings, keywords, functools.partial(Inner.open, compression=settings.compression)
        )

    def open(self) -> None:
        self._on_connects = Serial("on-connect")
        super().open()

    def segregated_call(self, *arguments: Any) -> BlockingCall:
        return BlockingCall(self, *arguments)

    def managed_call(self, *arguments: Any) -> BackgroundCall:
        return BackgroundCall(self, *arguments)

    def get_registered_call_handle(self, method: bytes) -> bool:
        return True  # each call gets the real one

    def watch_connectivity_state(self, state: int, deadline: float) -> SimpleNamespace:
        changed = Signal()
        with self.watching(changed.set):
            while self.check_connectivity_state() == state:
                if not changed.wait(deadline - time.time()):
                    return SimpleNamespace(success=False)
        return SimpleNamespace(success=True)

    def run_on_connect(self, job: Job) -> None:
        def run() -> None:
            if not job.is_cancelled and self.on_connect and not self.is_closed:
                with self._in_on_connect(job):
                    self.on_connect(self.channel)

        self._on_connects.add(run)

    def close(self, *_: object) -> None:
        """It takes no lock of redial's, so a signal handler or a finalizer may call it."""
        was_closed, self.is_closed = self.is_closed, True
        connection = self.own_connection()
        if not connection or was_closed or self._is_finalizing():
            return
        flushed = Signal()
        if connection.leave(self.member, flushed.set) and not connection.is_in_callback():
            flushed.wait(LONGEST_FLUSH)
        self.on_event = self.channel = None


class Channel(_channel.Channel):  # type: ignore[misc]
    def __init__(self, handle: BlockingHandle) -> None:
        self._channel = handle
        self._target = handle.target().decode()
        self._call_state = None
        self._connectivity_state = _channel._ChannelConnectivityState(handle)
        self._single_threaded_unary_stream = False  # its call could not wait in the background
        if handle.on_connect:
            handle.channel = self

    def unary_unary(self, *arguments: Any, **keywords: Any) -> grpc.UnaryUnaryMultiCallable:
        return self._adopt(super().unary_unary, arguments, keywords)

    def unary_stream(self, *arguments: Any, **keywords: Any) -> grpc.UnaryStreamMultiCallable:
        return self._adopt(super().unary_stream, arguments, keywords)

    def stream_unary(self, *arguments: Any, **keywords: Any) -> grpc.StreamUnaryMultiCallable:
        return _StreamUnary(self._adopt(super().stream_unary, arguments, keywords))

    def stream_stream(self, *arguments: Any, **keywords: Any) -> grpc.StreamStreamMultiCallable:
        return _StreamStream(self._adopt(super().stream_stream, arguments, keywords))

    def close(self) -> None:
        self._unsubscribe_all()
        self._channel.close()

    _close = close

    def _adopt(
        self, make: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        if not _HAS_REGISTERED_METHODS:  # stubs from a newer protoc pass this
            arguments = arguments[:3]
            keywords.pop("_registered_method", None)
        method = make(*arguments, **keywords)
        method._managed_call = self._channel.managed_call
        return method


_HAS_REGISTERED_METHODS = hasattr(cygrpc.Channel, "get_registered_call_handle")


class _Requests:
    """grpcio logs an exception from the user's iterator. This makes it the error's cause too."""

    def __init__(self, requests: Iterator[Any]) -> None:
        self._requests = requests
        self._failure: Exception | None = None
        self._error: Callable[[], BaseException | None] = lambda: None

    def __next__(self) -> Any:
        try:
            return next(self._requests)
        except StopIteration:
            raise
        except Exception as failure:
            self._failure = failure
            self._chain()
            raise

    def run(
        self, start: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        try:
            result = start(self, *arguments, **keywords)
        except grpc.RpcError as error:
            if self._failure:
                raise error from self._failure
            raise
        if isinstance(result, grpc.RpcError):  # a future is its own error
            self._error = weakref.ref(result)
            self._chain()
        return result

    def _chain(self) -> None:
        if self._failure and (error := self._error()):
            error.__cause__ = self._failure


class _StreamsRequests:
    def __init__(self, method: Any) -> None:
        self._wrapped = method

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)

    def __call__(self, request_iterator: Iterator[Any], *arguments: Any, **keywords: Any) -> Any:
        return _Requests(request_iterator).run(self._wrapped, arguments, keywords)


class _StreamStream(_StreamsRequests, grpc.StreamStreamMultiCallable):  # type: ignore[misc]
    pass


class _StreamUnary(_StreamsRequests, grpc.StreamUnaryMultiCallable):  # type: ignore[misc]
    def with_call(self, request_iterator: Iterator[Any], *arguments: Any, **keywords: Any) -> Any:
        return _Requests(request_iterator).run(self._wrapped.with_call, arguments, keywords)

    def future(self, request_iterator: Iterator[Any], *arguments: Any, **keywords: Any) -> Any:
        return _Requests(request_iterator).run(self._wrapped.future, arguments, keywords)


def check_grpcio() -> None:
    """Raises unless a call that redial ends comes out as it should. Nothing is dialled."""
    handle = BlockingHandle(Settings("", None, None, {}), {})
    channel = Channel(handle)
    errors = [channel.unary_unary("/a/b").future(b""), channel.unary_stream("/a/b")(b"")]
    try:
        channel.unary_unary("/a/b")(b"")
    except grpc.RpcError as error:
        errors.append(error.with_traceback(None))  # which would keep the first channel alive
    if [one.done() and one.code().name == "UNAVAILABLE" and never_sent(one) for one in errors] != [
        True
    ] * 3:
        raise AttributeError("its calls do not end as they did")
    channel.close()
    plain = Inner.open("unix:/", [], None).channel
    with plain:
        _channel._channel_managed_call_management(plain._call_state)
        Inner(plain).is_unused()
        for name in ("segregated_call", "check_connectivity_state", "watch_connectivity_state"):
            getattr(plain._channel, name)
