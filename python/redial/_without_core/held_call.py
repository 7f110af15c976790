"""A future, or a stream of responses, whose call has not been made yet."""

from __future__ import annotations

import concurrent.futures
import contextvars
import time
from collections.abc import Callable
from typing import Any

import grpc

from .._base.ended_call import EndedCall
from .budget import time_left
from .gate import Gate


class HeldCall(grpc.RpcError, grpc.Call, grpc.Future):  # type: ignore[misc]
    """Stands in for a call that waits for a connection, and then forwards to grpcio's real call."""

    def __init__(self, gate: Gate, make: Callable[[float | None], Any], deadline: float) -> None:
        """`make` makes the real call, and is passed the timeout that is then left."""
        self._gate, self._make, self._deadline = gate, make, deadline
        self._context = contextvars.copy_context()
        self._made: concurrent.futures.Future[Any] = concurrent.futures.Future()
        gate.hold(self._release, deadline)

    def _release(self) -> None:
        call: Any = EndedCall(grpc.StatusCode.CANCELLED, "Channel closed!")
        try:
            if not self._gate.is_closed:
                call = self._context.run(self._make, time_left(self._deadline))
        # grpcio would have raised this when the user made the call. That moment has passed, so the
        # error becomes the call's status.
        except Exception as error:
            call = EndedCall(grpc.StatusCode.INTERNAL, str(error))
        del self._make
        self._made.set_result(call)

    def _when_made(self, name: str, timeout: float | None) -> Any:
        """Waits for the real call, and calls its method `name` with what is left of `timeout`."""
        began = time.monotonic()
        try:
            call = self._made.result(timeout)
        except concurrent.futures.TimeoutError:
            raise grpc.FutureTimeoutError from None
        return getattr(call, name)(None if timeout is None else time_left(began + timeout))

    def result(self, timeout: float | None = None) -> Any:
        return self._when_made("result", timeout)

    def exception(self, timeout: float | None = None) -> Any:
        return self._when_made("exception", timeout)

    def traceback(self, timeout: float | None = None) -> Any:
        return self._when_made("traceback", timeout)

    def cancel(self) -> bool:
        if not self._gate.withdraw(self._release):
            return bool(self._made.result().cancel())
        self._made.set_result(
            EndedCall(grpc.StatusCode.CANCELLED, "Locally cancelled by application!")
        )
        return True

    def cancelled(self) -> bool:
        return self._made.done() and bool(self._made.result().cancelled())

    def done(self) -> bool:
        return self._made.done() and bool(self._made.result().done())

    def running(self) -> bool:
        return not self.done()

    def is_active(self) -> bool:
        return not self.done()

    def time_remaining(self) -> float | None:
        return time_left(self._deadline)

    def add_done_callback(self, fn: Callable[[HeldCall], object]) -> None:
        self._made.add_done_callback(
            lambda made: made.result().add_done_callback(lambda _: fn(self))
        )

    def add_callback(self, callback: Callable[[], object]) -> bool:
        if self.done():
            return False
        self.add_done_callback(lambda _: callback())
        return True

    def initial_metadata(self) -> Any:
        return self._made.result().initial_metadata()

    def trailing_metadata(self) -> Any:
        return self._made.result().trailing_metadata()

    def code(self) -> Any:
        return self._made.result().code()

    def details(self) -> Any:
        return self._made.result().details()

    def debug_error_string(self) -> Any:
        return self._made.result().debug_error_string()

    def __iter__(self) -> HeldCall:
        return self

    def __next__(self) -> Any:
        return next(self._made.result())

    def __repr__(self) -> str:
        return (
            repr(self._made.result()) if self._made.done() else "<call that waits for its server>"
        )

    __str__ = __repr__
