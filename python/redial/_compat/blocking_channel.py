"""A blocking grpcio channel in which redial's Handle takes the place of the Cython channel.

This module and its stand-ins for calls use grpcio's private names. `check_grpcio` tries them out.

Relies on: the fields of grpc._channel.Channel, and _managed_call in each of its callables.
Shown by: tests/python/parity_test.py and tests/python/other_grpcio_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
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

from .._base.settings import Keywords, Settings
from .._base.threads import LONGEST_FLUSH, Signal, TaskThread
from .._supervised.calls import Call
from .._supervised.handle import Handle
from .._supervised.jobs import Job
from .._supervised.member import Member
from .._supervised.opening import SupervisedOpening, open_like_grpcio
from .additions import forwards_additions_of
from .background_calls import BackgroundCall
from .blocking_calls import BlockingCall
from .real_channel import IDLE, BlockingRealChannel, RealChannel
from .status import never_sent


@forwards_additions_of(cygrpc.Channel)
class BlockingHandle(Handle):
    uses_twins = True
    segregated_call = BlockingCall.begin
    managed_call = BackgroundCall.begin

    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        super().__init__(
            settings,
            keywords,
            functools.partial(BlockingRealChannel.open, compression=settings.compression),
        )

    def open(self) -> None:
        if self.on_connect:
            self._on_connects = TaskThread("on-connect")
        super().open()

    def watch_connectivity_state(self, state: int, deadline: float, *_: object) -> SimpleNamespace:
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
        """Closes the channel.

        This takes no lock of redial's, so a signal handler or a finalizer may call it.
        """
        was_closed, self.is_closed = self.is_closed, True
        connection = self.own_connection()
        if not connection or was_closed or self._is_finalizing():
            return
        if connection.leave(self.member) and not connection.is_in_callback():
            flushed = Signal()
            connection.when_closed(flushed.set)
            flushed.wait(LONGEST_FLUSH)
        self.on_event = self.channel = None


class Channel(_channel.Channel):  # type: ignore[misc]
    def __init__(self, handle: BlockingHandle) -> None:
        self._channel = handle
        self._target = handle.target().decode()
        self._call_state = None
        self._connectivity_state = _channel._ChannelConnectivityState(handle)
        # grpcio's single-threaded unary-stream calls are turned off. They have no background
        # thread, so they could not wait for a connection in the background.
        self._single_threaded_unary_stream = False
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

    def __getattr__(self, name: str) -> Any:
        """Forwards to the real channel any field that a later grpcio has added."""
        if name.startswith("__") or "_channel" not in vars(self):
            raise AttributeError(name)
        return getattr(self._channel.real_channel().channel, name)

    def _adopt(
        self, make: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Makes a multi-callable with `make`, and has its RPCs go through redial."""
        # Stubs from a newer protoc pass _registered_method, which an older grpcio does not accept.
        if not _HAS_REGISTERED_METHODS:
            arguments = arguments[:3]
            keywords.pop("_registered_method", None)
        method = make(*arguments, **keywords)
        # grpcio starts futures and response streams with `_managed_call`. Blocking RPCs need no
        # patch, because grpcio starts them through `self._channel`, which is already redial's.
        method._managed_call = self._channel.managed_call
        return method


# How many seconds `check_grpcio` waits for one of its test calls.
_PATIENCE = 5.0
_NOWHERE = "unix:/"
_OPTIONS_OF_TEST = [("grpc.initial_reconnect_backoff_ms", 100)]
_HAS_REGISTERED_METHODS = hasattr(cygrpc.Channel, "get_registered_call_handle")


class _Requests:
    """Wraps the user's request iterator, so that its exception becomes the RpcError's __cause__.

    grpcio by itself only logs that exception.
    """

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
        # A grpcio future or response stream is also the RpcError that it raises on failure.
        if isinstance(result, grpc.RpcError):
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


def open_channel(settings: Settings, keywords: Keywords, blank: Any = None) -> grpc.Channel:
    return open_like_grpcio(BlockingHandle(settings, keywords), Channel, keywords, blank)


class Opening(SupervisedOpening):
    def __init__(self, settings: Settings, keywords: Keywords) -> None:
        super().__init__(BlockingHandle(settings, keywords), Channel)


class _HandleOfTest(BlockingHandle):
    """A BlockingHandle for `check_grpcio`, whose calls are failed by gRPC and not by redial.

    It does not wait for a connection. Each call goes straight to a plain grpcio channel that cannot
    connect.
    """

    def route(self, call: Call) -> RealChannel:
        call.member = Member(None)  # type: ignore[arg-type]
        return call.put_on(self.real_channel(), 0)


def check_grpcio() -> None:
    """Raises an exception if redial's blocking channels cannot work with the installed grpcio.

    This makes a few RPCs that must fail, in two rounds. In the first round redial ends them before
    gRPC sees them, and `never_sent` must be true of each error. In the second round gRPC ends them,
    and `never_sent` must be false.
    """
    settings = Settings("", None, None, {})
    for handle in (BlockingHandle(settings, {}), _HandleOfTest(settings, {})):
        real = handle._unused_channel = BlockingRealChannel.open(_NOWHERE, _OPTIONS_OF_TEST, None)
        with real.channel, Channel(handle) as channel:
            is_redials = type(handle) is BlockingHandle
            if any(never_sent(error) != is_redials for error in _fail_calls(channel)):
                raise AttributeError("its calls do not end as they did")
            real.is_unused()
            real.wait(IDLE, seconds=0)


def _fail_calls(channel: Channel) -> list[grpc.RpcError]:
    errors = []
    for call in (
        lambda: channel.unary_unary("/a/b")(b""),
        lambda: channel.unary_unary("/a/b", _registered_method=True).future(b"").result(_PATIENCE),
        lambda: next(channel.unary_stream("/a/b")(b"")),
    ):
        try:
            call()  # type: ignore[no-untyped-call]
        except grpc.RpcError as error:
            # The traceback is dropped because it refers to `channel`, and would keep it alive.
            errors.append(error.with_traceback(None))
        else:
            raise AttributeError("a call that had nowhere to go has succeeded")
    return errors
