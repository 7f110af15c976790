"""A call as its caller sees it."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any

import grpc

from . import _native
from ._call import NO_MESSAGE, CallState, Metadatum

FORKED = (
    "redial cannot run in a process that was forked after it started. Fork before the first "
    "channel, or use the spawn start method."
)


class Rendezvous(grpc.RpcError, grpc.Call, grpc.Future):  # type: ignore[misc]
    """As in grpcio, one object is the call, its future, its responses and its error."""

    def __init__(self, state: CallState) -> None:
        super().__init__()
        self._state = state

    def _await(self, ready: Callable[[], bool], timeout: float | None = None) -> None:
        if ready():
            return
        if _native.forked():
            raise RuntimeError(FORKED)
        with self._state.changed:
            if not self._state.changed.wait_for(ready, timeout):
                raise grpc.FutureTimeoutError

    def initial_metadata(self) -> tuple[Metadatum, ...] | None:
        self._await(lambda: self._state.initial_metadata is not None)
        return self._state.initial_metadata

    def trailing_metadata(self) -> tuple[Metadatum, ...]:
        self._await(self.done)
        return self._state.trailing_metadata

    def code(self) -> grpc.StatusCode:
        self._await(self.done)
        return self._state.code

    def details(self) -> str:
        self._await(self.done)
        return self._state.details

    def debug_error_string(self) -> str:
        return f"{self.code().name}:{self.details()}"

    def is_active(self) -> bool:
        return not self.done()

    def time_remaining(self) -> float | None:
        deadline = self._state.deadline
        return None if deadline is None else max(deadline - time.monotonic(), 0)

    def cancel(self) -> bool:
        return not _native.forked() and self._state.abort(
            grpc.StatusCode.CANCELLED, "Locally cancelled by application!", cancelled=True
        )

    def add_callback(self, callback: Callable[[], object]) -> bool:
        with self._state.changed:
            if self.running():
                self._state.callbacks.append(callback)
            return self.running()

    def cancelled(self) -> bool:
        return self._state.cancelled

    def running(self) -> bool:
        return not self.done()

    def done(self) -> bool:
        return self._state.code is not None

    def exception(self, timeout: float | None = None) -> Rendezvous | None:
        self._await(self.done, timeout)
        if self.cancelled():
            raise grpc.FutureCancelledError
        return None if self._state.code is grpc.StatusCode.OK else self

    def result(self, timeout: float | None = None) -> Any:
        if self.exception(timeout) is not None:
            raise self
        return self._state.response

    def traceback(self, timeout: float | None = None) -> TracebackType | None:
        try:
            self.result(timeout)
        except Rendezvous:
            return sys.exc_info()[2]
        return None

    def add_done_callback(self, fn: Callable[[Rendezvous], object]) -> None:
        if not self.add_callback(lambda: fn(self)):
            fn(self)

    def __iter__(self) -> Rendezvous:
        return self

    def __next__(self) -> Any:
        if self.running() and _native.forked():
            raise RuntimeError(FORKED)
        message = self._state.next_message()
        if message is not NO_MESSAGE:
            return message
        if self.code() is grpc.StatusCode.OK:
            raise StopIteration
        raise self

    next = __next__

    def __repr__(self) -> str:
        if self.running():
            return "<redial call that is under way>"
        outcome = f'\tstatus = {self.code()}\n\tdetails = "{self.details()}"'
        return f"<RPC that terminated with:\n{outcome}\n>"

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return failure, (self.code(), self.details())

    def __del__(self, forked: Callable[[], bool] = _native.forked) -> None:
        if self._state.code is None and not forked():
            self._state.abort(grpc.StatusCode.CANCELLED, "Cancelled upon garbage collection!", True)


def failure(code: grpc.StatusCode, details: str) -> Rendezvous:
    """A call that has failed without reaching gRPC."""
    return Rendezvous(CallState().end(code, details))
