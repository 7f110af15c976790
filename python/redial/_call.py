"""The state of one call, and the thread that advances a channel's futures and streams."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Optional

import grpc

from . import _native
from ._log import LOGGER

Transform = Optional[Callable[[Any], Any]]
_Step = Callable[[_native.Call, bool], None]
_CODES = {code.value[0]: code for code in grpc.StatusCode}
NO_MESSAGE = object()


class Metadatum(NamedTuple):
    key: str
    value: str | bytes


class TransformError(Exception):
    """A serializer or a deserializer raised. The text is the call's details."""


def transform(function: Transform, message: Any, complaint: str) -> Any:
    try:
        result = message if function is None else function(message)
    except Exception:
        LOGGER.exception(complaint)
        result = None
    if result is None:
        raise TransformError(complaint)
    return result


def serialize(function: Transform, request: Any) -> bytes:
    message = transform(function, request, "Exception serializing request!")
    if not isinstance(message, bytes):
        raise TypeError(f"a serialized request must be bytes, not {type(message).__name__}")
    return message


def deserialize(function: Transform, message: bytes) -> Any:
    return transform(function, message, "Exception deserializing response!")


class Pump:
    """Runs the handlers of a channel's operations, on a thread that lives while there are any."""

    def __init__(self) -> None:
        self.queue = _native.Queue()
        self._lock = threading.Lock()
        self._outstanding = 0

    def expect(self, operations: int) -> None:
        with self._lock:
            if self._outstanding == 0:
                threading.Thread(target=self._run, name="redial-channel", daemon=True).start()
            self._outstanding += operations

    def _run(self) -> None:
        while True:
            handler, succeeded = self.queue.next()
            handler(succeeded)
            del handler  # or its call would live until the next one
            with self._lock:
                self._outstanding -= 1
                if self._outstanding == 0:
                    return


class CallState:
    """What is known of one call. `changed` guards all of it."""

    def __init__(self, timeout: float | None = None) -> None:
        self.changed = threading.Condition()
        self.deadline = None if timeout is None else time.monotonic() + timeout
        self.initial_metadata: tuple[Metadatum, ...] | None = None
        self.trailing_metadata: tuple[Metadatum, ...] = ()
        self.code: grpc.StatusCode | None = None  # None until the call is over
        self.details = ""
        self.cancelled = False
        self.response: Any = None
        self.callbacks: list[Callable[[], object]] = []

    def end(self, code: grpc.StatusCode, details: str) -> CallState:
        """Only the first ending counts."""
        with self.changed:
            if self.code is None:
                self.code, self.details = code, details
                self.initial_metadata = self.initial_metadata or ()
                self.changed.notify_all()
        return self

    def end_as(self, call: _native.Call, lacks_response: bool) -> CallState:
        code, details, trailing = call.outcome()
        with self.changed:
            if self.code is None:
                self.initial_metadata = tuple(map(Metadatum._make, call.initial_metadata()))
                self.trailing_metadata = tuple(map(Metadatum._make, trailing))
            if code == 0 and lacks_response:
                return self.end(grpc.StatusCode.INTERNAL, "The server sent no response.")
            return self.end(_CODES.get(code, grpc.StatusCode.UNKNOWN), details)

    def abort(self, code: grpc.StatusCode, details: str, cancelled: bool = False) -> bool:
        """False if it was over already, as one that is not a RunningCall is."""
        return False

    def next_message(self) -> Any:
        return NO_MESSAGE


class RunningCall(CallState):
    """A future or a stream. Only a call with one response reads without being asked."""

    def __init__(
        self,
        call: _native.Call,
        pump: Pump,
        timeout: float | None,
        deserializer: Transform,
        on_over: Callable[[RunningCall], None],
    ) -> None:
        super().__init__(timeout)
        self._call: _native.Call | None = call  # until it is over, since it holds the connection
        self._pump = pump
        self._deserializer = deserializer
        self._on_over = on_over
        self._one_response = False
        self._has_initial_metadata = False
        self._has_status = False
        self._reading = False
        self._writing = True
        self._message: bytes | None = None

    def start(self, request: bytes | None, one_response: bool) -> None:
        with self.changed:
            assert self._call is not None
            self._one_response = one_response
            self._pump.expect(3)
            steps: list[_Step] = [self._on_written, self._on_initial_metadata, self._on_status]
            self._call.start(self._pump.queue, request, *map(self._handler, steps))
            if one_response:
                self._read()

    def send_all(self, requests: Iterator[Any], serializer: Transform) -> None:
        """Blocks, so it is given a thread."""
        try:
            while self._send(serialize(serializer, next(requests))):
                pass
        except StopIteration:
            self._send(None)
        except TransformError as error:
            self.abort(grpc.StatusCode.INTERNAL, str(error))
        except Exception:
            LOGGER.exception("Exception iterating requests!")
            self.abort(grpc.StatusCode.UNKNOWN, "Exception iterating requests!")

    def abort(self, code: grpc.StatusCode, details: str, cancelled: bool = False) -> bool:
        with self.changed:
            if self.code is not None or self._call is None:
                return False
            self.cancelled = cancelled
            self.end(code, details)
            self._call.cancel()
            return True

    def next_message(self) -> Any:
        with self.changed:
            if self._one_response:
                raise TypeError("this call has one response: use result()")
            if self.code is None and self._message is None and not self._reading:
                self._read()
            self.changed.wait_for(lambda: not self._reading or self.code is not None)
            message, self._message = self._message, None
        try:
            return NO_MESSAGE if message is None else deserialize(self._deserializer, message)
        except TransformError as error:
            self._fail_however_it_ended(error)
            return NO_MESSAGE

    def _fail_however_it_ended(self, error: TransformError) -> None:
        with self.changed:
            if not self.abort(grpc.StatusCode.INTERNAL, str(error)) and not self.cancelled:
                self.code, self.details = grpc.StatusCode.INTERNAL, str(error)

    def _send(self, message: bytes | None) -> bool:
        """Blocks until it is sent, so that the next request is not made before it is needed."""

        def can_write() -> bool:
            self.changed.wait_for(lambda: not self._writing or self.code is not None)
            return self.code is None and not self._has_status

        with self.changed:
            if can_write():
                assert self._call is not None
                self._writing = True
                self._pump.expect(1)
                self._call.write(message, self._handler(self._on_written))
            return can_write()

    def _read(self) -> None:
        assert self._call is not None
        self._reading = True
        self._pump.expect(1)
        self._call.read(self._handler(self._on_read))

    def _handler(self, step: _Step) -> Callable[[bool], None]:
        assert self._call is not None
        call = self._call

        def handle(succeeded: bool) -> None:
            with self.changed:
                step(call, succeeded)
                self.changed.notify_all()
                complete = self._has_status and self._has_initial_metadata and not self._reading
                if self._call is None or not complete:
                    return
                self.end_as(call, lacks_response=self._one_response and self.response is None)
                self._call = None
                callbacks, self.callbacks = self.callbacks, []
            self._on_over(self)
            for callback in callbacks:
                try:
                    callback()
                except Exception:
                    LOGGER.exception("Exception in a call's callback")

        return handle

    def _on_initial_metadata(self, call: _native.Call, _: bool) -> None:
        if self.initial_metadata is None:
            self.initial_metadata = tuple(map(Metadatum._make, call.initial_metadata()))
        self._has_initial_metadata = True

    def _on_status(self, *_: object) -> None:
        self._has_status = True

    def _on_written(self, *_: object) -> None:
        self._writing = False

    def _on_read(self, call: _native.Call, succeeded: bool) -> None:
        self._reading = False
        if succeeded and not self._one_response:
            self._message = call.take_message()
        elif succeeded:
            try:
                self.response = deserialize(self._deserializer, call.take_message())
            except TransformError as error:
                self.abort(grpc.StatusCode.INTERNAL, str(error))
