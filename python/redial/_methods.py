"""The four kinds of method, as a channel gives them to a stub."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import grpc

from . import _credentials, _native
from ._call import CallState, RunningCall, Transform, TransformError, deserialize, serialize
from ._rendezvous import Rendezvous, failure

if TYPE_CHECKING:
    from ._channel import Channel


class _Arguments(NamedTuple):
    """What follows the request in each of grpcio's signatures."""

    timeout: float | None = None
    metadata: Iterable[Any] | None = None
    credentials: grpc.CallCredentials | None = None
    wait_for_ready: bool | None = None
    compression: grpc.Compression | None = None


class _Method:
    def __init__(
        self, channel: Channel, name: str, serializer: Transform, deserializer: Transform
    ) -> None:
        self._channel = channel
        self._method = name
        self._serializer = serializer
        self._deserializer = deserializer

    def _substitute(self, kind: str) -> Any:
        """The same method on grpcio's own channel, if that has taken over. Otherwise None."""
        plain = self._channel.substitute()
        return plain and getattr(plain, kind)(self._method, self._serializer, self._deserializer)

    def _prepare(self, given: _Arguments) -> _native.Call:
        """Raises a Rendezvous if the channel cannot make calls."""
        connection = self._channel.connection()
        timeout, metadata, credentials, wait_for_ready, compression = given
        converted = None if credentials is None else _credentials.for_call(credentials)
        return connection.call(
            self._method, timeout, metadata, converted, wait_for_ready, compression
        )

    def _serialize(self, request: Any) -> bytes:
        try:
            return serialize(self._serializer, request)
        except TransformError as error:
            raise failure(grpc.StatusCode.INTERNAL, str(error)) from None

    def _start(
        self, request: bytes | Iterator[Any], given: _Arguments, one_response: bool
    ) -> Rendezvous:
        try:
            call = self._prepare(given)
        except Rendezvous as failed:
            return failed
        channel = self._channel
        state = RunningCall(call, channel.pump(), given.timeout, self._deserializer, channel.forget)
        with state.changed:  # or it could be over, and forgotten, before it is tracked
            state.start(request if isinstance(request, bytes) else None, one_response)
            channel.track(state)
        if not isinstance(request, bytes):
            arguments = (request, self._serializer)
            threading.Thread(target=state.send_all, args=arguments, daemon=True).start()
        return Rendezvous(state)


class UnaryUnary(_Method, grpc.UnaryUnaryMultiCallable):  # type: ignore[misc]
    def __call__(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("unary_unary"):
            return plain(request, *args, **kwargs)
        return self._run(request, _Arguments(*args, **kwargs))[0]

    def with_call(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("unary_unary"):
            return plain.with_call(request, *args, **kwargs)
        given = _Arguments(*args, **kwargs)
        state = CallState(given.timeout)
        state.response, call = self._run(request, given)
        return state.response, Rendezvous(state.end_as(call, lacks_response=False))

    def future(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("unary_unary"):
            return plain.future(request, *args, **kwargs)
        return self._start(self._serialize(request), _Arguments(*args, **kwargs), one_response=True)

    def _run(self, request: Any, given: _Arguments) -> tuple[Any, _native.Call]:
        """The commonest kind of call blocks in the library, and needs no other thread."""
        message = self._serialize(request)
        call = self._prepare(given)
        try:
            self._channel.track(call)
            answer = call.run_unary(message)
        finally:
            self._channel.forget(call)
        del message
        try:
            if answer is not None:
                return deserialize(self._deserializer, answer), call
            state = CallState().end_as(call, lacks_response=True)
        except TransformError as error:
            state = CallState().end(grpc.StatusCode.INTERNAL, str(error))
        del call  # a traceback would keep it, and so the connection
        if state.code is grpc.StatusCode.CANCELLED and self._channel.closed:
            state.details = "Channel closed!"
        raise Rendezvous(state)


class UnaryStream(_Method, grpc.UnaryStreamMultiCallable):  # type: ignore[misc]
    def __call__(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("unary_stream"):
            return plain(request, *args, **kwargs)
        return self._start(
            self._serialize(request), _Arguments(*args, **kwargs), one_response=False
        )


class StreamUnary(_Method, grpc.StreamUnaryMultiCallable):  # type: ignore[misc]
    def __call__(self, request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        return self.with_call(request_iterator, *args, **kwargs)[0]

    def with_call(self, request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        call = self.future(request_iterator, *args, **kwargs)
        try:
            return call.result(), call
        finally:
            call.cancel()  # in case the wait was interrupted

    def future(self, request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("stream_unary"):
            return plain.future(request_iterator, *args, **kwargs)
        return self._start(request_iterator, _Arguments(*args, **kwargs), one_response=True)


class StreamStream(_Method, grpc.StreamStreamMultiCallable):  # type: ignore[misc]
    def __call__(self, request_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        if plain := self._substitute("stream_stream"):
            return plain(request_iterator, *args, **kwargs)
        return self._start(request_iterator, _Arguments(*args, **kwargs), one_response=False)
