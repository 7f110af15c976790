"""A grpc.Channel over one of the library's connections."""

from __future__ import annotations

import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any, Literal

import grpc

from . import _methods, _native
from ._call import Pump, RunningCall, Transform
from ._log import LOGGER, log_event, warn_once
from ._rendezvous import FORKED, failure
from ._settings import Settings
from ._subscriptions import Subscriber, Subscriptions
from ._types import Event

_TRANSIENT_FAILURE: int = grpc.ChannelConnectivity.TRANSIENT_FAILURE.value[0]
_SHUTDOWN: int = grpc.ChannelConnectivity.SHUTDOWN.value[0]


class Channel(grpc.Channel):  # type: ignore[misc]
    """It opens at its first use. If the library refuses, `refusal` and each call say why."""

    def __init__(self, target: str, settings: Settings) -> None:
        self.closed = False
        self.refusal: Exception | None = None
        # Under install(), this makes the channel that takes over where redial cannot serve.
        self.make_substitute: Callable[[], grpc.Channel] | None = None
        self._substitute: grpc.Channel | None = None
        self._target = target
        self._settings: Settings | None = settings  # until it is opened
        self._connection: _native.Connection | None = None
        self._pump: Pump | None = None
        self._calls: set[RunningCall | _native.Call] = set()
        self._subscriptions = Subscriptions()
        self._lock = threading.Lock()
        _connect_callbacks(weakref.ref(self), settings)

    def unary_unary(
        self,
        method: str,
        request_serializer: Transform = None,
        response_deserializer: Transform = None,
        _registered_method: bool = False,
    ) -> grpc.UnaryUnaryMultiCallable:
        return _methods.UnaryUnary(self, method, request_serializer, response_deserializer)

    def unary_stream(
        self,
        method: str,
        request_serializer: Transform = None,
        response_deserializer: Transform = None,
        _registered_method: bool = False,
    ) -> grpc.UnaryStreamMultiCallable:
        return _methods.UnaryStream(self, method, request_serializer, response_deserializer)

    def stream_unary(
        self,
        method: str,
        request_serializer: Transform = None,
        response_deserializer: Transform = None,
        _registered_method: bool = False,
    ) -> grpc.StreamUnaryMultiCallable:
        return _methods.StreamUnary(self, method, request_serializer, response_deserializer)

    def stream_stream(
        self,
        method: str,
        request_serializer: Transform = None,
        response_deserializer: Transform = None,
        _registered_method: bool = False,
    ) -> grpc.StreamStreamMultiCallable:
        return _methods.StreamStream(self, method, request_serializer, response_deserializer)

    def subscribe(self, callback: Subscriber, try_to_connect: bool = False) -> None:
        if plain := self.substitute():
            plain.subscribe(callback, try_to_connect)
        elif _native.forked():
            raise RuntimeError(FORKED)
        else:
            self._subscriptions.add(callback)
            self._subscriptions.update(self.check_connectivity_state)

    def unsubscribe(self, callback: Subscriber) -> None:
        if plain := self._substitute:
            plain.unsubscribe(callback)
        elif not _native.forked():
            self._subscriptions.remove(callback)

    def close(self) -> None:
        """As in grpcio, this cancels the calls under way."""
        self.closed = True
        self._settings = None
        if self._substitute:
            self._substitute.close()
        connection, self._connection = self._connection, None
        if connection is None or _native.forked():
            return
        self._subscriptions.clear()
        for call in self._calls.copy():
            _cancel(call)
        connection.close()

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *_: object) -> Literal[False]:
        self.close()
        return False

    # Some frameworks reach into grpcio's channel for these three.

    @property
    def _channel(self) -> Channel:
        return self

    def target(self) -> bytes:
        return self._target.encode()

    def check_connectivity_state(self, try_to_connect: bool = False) -> int:
        if plain := self.substitute():
            return int(plain._channel.check_connectivity_state(try_to_connect))
        connection = self._connection
        if connection is None or _native.forked():
            return _SHUTDOWN if self.closed else _TRANSIENT_FAILURE
        return connection.connectivity()

    # The rest is for this package.

    def open(self) -> None:
        if _native.forked():
            self.refusal = RuntimeError(FORKED)
        elif self._settings:
            with self._lock:  # a callback can come before the connection has been stored
                try:
                    if settings := self._settings:
                        options = settings.options_with_credentials()
                        self._connection = _native.Connection(self._target, options)
                except (ValueError, RuntimeError) as error:
                    self.refusal = error.with_traceback(None)
                self._settings = None
            if self.closed:  # close takes no lock, since a signal handler may call it
                self.close()

    def substitute(self) -> grpc.Channel | None:
        """Each use begins here: opens the channel, and gives grpcio's if that has taken over."""
        self.open()
        if self.refusal and self.make_substitute and not self._substitute and not self.closed:
            warn_once(f"leaving channels to grpcio: {self.refusal}")
            self._substitute = self.make_substitute()
        return self._substitute

    def connection(self) -> _native.Connection:
        connection = self._connection
        if self.closed:
            raise ValueError("Cannot invoke RPC on closed channel!")
        if _native.forked():
            raise failure(grpc.StatusCode.FAILED_PRECONDITION, FORKED)
        if connection is None:
            is_bad_input = isinstance(self.refusal, ValueError)
            code = grpc.StatusCode.INVALID_ARGUMENT if is_bad_input else grpc.StatusCode.UNAVAILABLE
            raise failure(code, f"redial: {self.refusal}")
        return connection

    def pump(self) -> Pump:
        with self._lock:
            self._pump = self._pump or Pump()
            return self._pump

    def track(self, call: RunningCall | _native.Call) -> None:
        self._calls.add(call)
        if self.closed:
            _cancel(call)

    def forget(self, call: RunningCall | _native.Call) -> None:
        self._calls.discard(call)


def _cancel(call: RunningCall | _native.Call) -> None:
    if isinstance(call, RunningCall):
        call.abort(grpc.StatusCode.CANCELLED, "Channel closed!")
    else:
        call.cancel()


def _connect_callbacks(reference: weakref.ref[Channel], settings: Settings) -> None:
    """The library holds these, so they must hold neither the channel nor the settings."""
    log_format, log_level = settings.log_format, settings.log_level
    users_on_event, users_on_connect = settings.on_event, settings.on_connect

    def opened_channel() -> Channel | None:
        channel = reference()
        if channel is not None:
            with channel._lock:
                pass
        return channel

    def on_event(fields: dict[str, Any]) -> None:
        event = Event(**fields)
        log_event(event, log_format, log_level)
        if channel := opened_channel():
            channel._subscriptions.update(channel.check_connectivity_state)
        del channel
        try:
            if users_on_event:
                users_on_event(event)
        except Exception:
            LOGGER.exception("Exception in on_event")

    def on_connect() -> str | None:
        try:
            if users_on_connect and (channel := opened_channel()):
                users_on_connect(channel)
        except BaseException as error:
            if isinstance(error, grpc.Call):
                return f"{error.code().name}: {error.details()}"
            summary = traceback.format_exception_only(type(error), error)[-1].strip()
            return summary.encode(errors="replace").decode()
        return None

    settings.options.set_on_event(on_event)
    if users_on_connect:
        settings.options.set_on_connect(on_connect)
