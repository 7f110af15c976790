"""A call that redial has ended itself, in the shapes that grpcio's public interface has."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import grpc


class EndedCall(grpc.RpcError, grpc.Call, grpc.Future):  # type: ignore[misc]
    """A call that has already failed. Like grpcio's, it is error, future and iterator in one."""

    def __init__(self, code: grpc.StatusCode, details: str) -> None:
        super().__init__(f"{code.name}: {details}")
        self._code, self._details = code, details

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return self._details

    def debug_error_string(self) -> str:
        return self._details

    def initial_metadata(self) -> tuple[()]:
        return ()

    def trailing_metadata(self) -> tuple[()]:
        return ()

    def is_active(self) -> bool:
        return False

    def time_remaining(self) -> None:
        return None

    def cancel(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return bool(self._code == grpc.StatusCode.CANCELLED)

    def running(self) -> bool:
        return False

    def done(self) -> bool:
        return True

    def result(self, timeout: float | None = None) -> NoReturn:
        raise self.exception()

    def exception(self, timeout: float | None = None) -> EndedCall:
        if self.cancelled():
            raise grpc.FutureCancelledError
        return self

    def traceback(self, timeout: float | None = None) -> object:
        return self.exception().__traceback__

    def add_callback(self, callback: Callable[[], object]) -> bool:
        return False

    def add_done_callback(self, fn: Callable[[EndedCall], object]) -> None:
        fn(self)

    def __iter__(self) -> EndedCall:
        return self

    def __next__(self) -> NoReturn:
        raise self


def make_aio_error(code: grpc.StatusCode, details: str) -> Exception:
    error: Exception = grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
    return error
