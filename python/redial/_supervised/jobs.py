"""What else the core asks of grpcio: health calls, and gRPC's own word on an address."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from .._base.threads import Signal, start_thread
from .._compat.inner import CONNECTING, IDLE, READY, Inner
from .core import Link
from .maker import Maker

_POLL_HEALTH_EVERY = 1.0
_CHECK_FOR_CANCEL_EVERY = 0.1
_SERVING = 1
_UNIMPLEMENTED = grpc.StatusCode.UNIMPLEMENTED.value[0]

Answer = dict[str, Any]


class Job:
    """One order of the core's, which takes its answers until it cancels the job."""

    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._cancelled = Signal()
        self.is_cancelled = self.has_returned = False
        self.on_cancel: Callable[[], object] = lambda: None
        # Cancelling a call takes its channel's lock, which may have to be left to another thread.
        self.run_cancellation: Callable[[Callable[[], object]], object] = lambda cancel: cancel()

    def answer(self, **fields: Any) -> None:
        self._link.ask("answer", job=self._number, **fields)

    def cancel(self) -> None:
        self.is_cancelled = True
        self._cancelled.set()
        self.run_cancellation(self.on_cancel)

    def check_health(self, inner: Inner) -> None:
        start_thread("health", lambda: self.answer(**self._check(inner)))

    def follow_health(self, inner: Inner) -> None:
        start_thread("health", lambda: self._follow(inner))

    def probe(self, maker: Maker, order: Answer) -> None:
        start_thread("probe", lambda: self._probe(maker, order))

    def _follow(self, inner: Inner) -> None:
        """A stream can end for reasons that say nothing of health, so only a Check can fail."""
        has_watch = True
        while not self.is_cancelled:
            for health in self._ask(inner, "Watch", None) if has_watch else ():
                if health["code"] == 0:
                    self.answer(**health)
                has_watch = health["code"] != _UNIMPLEMENTED
            if inner.state() != READY or self.is_cancelled:  # a call would wake it
                return
            self.answer(**(health := self._check(inner)))
            if health["serving"] != _SERVING and health["code"] != _UNIMPLEMENTED:
                return
            self._cancelled.wait(_POLL_HEALTH_EVERY)

    def _probe(self, maker: Maker, order: Answer) -> None:
        with contextlib.closing(maker.make_probe(order["uri"], order["mutator"])) as inner:
            state, has_begun = inner.state(wake=True), False
            while not self.is_cancelled and (
                state == CONNECTING or (state == IDLE and not has_begun)
            ):
                has_begun |= inner.wait(state, _CHECK_FOR_CANCEL_EVERY)
                state = inner.state()
            if self.is_cancelled:
                return
            if state != READY:
                failure = "Connection closed" if state == IDLE else "gRPC failed to connect"
                # On a channel that has failed, a call ends at once with gRPC's account of why.
                if state != IDLE and order["explains"]:
                    failure = self._check(inner)["message"]
                if inner.state() != READY:
                    return self.answer(failure=failure)
            self.answer()
            if order["calls"]:
                self.answer(**self._check(inner))

    def _check(self, inner: Inner) -> Answer:
        return next(self._ask(inner, "Check", self._link.plan["attempt_timeout"]))

    def _ask(self, inner: Inner, method: str, timeout: float | None) -> Iterator[Answer]:
        plan = self._link.plan
        request, headers = (
            _encode_request(plan["health_service"]),
            [(name, value) for name, value in plan["headers"]],
        )
        try:
            answers, self.on_cancel = inner.call(
                f"/grpc.health.v1.Health/{method}", request, timeout, headers
            )
            if self.is_cancelled:
                self.on_cancel()
            for answer in answers:
                yield {
                    "code": 0,
                    "message": "",
                    "serving": answer[1] if answer[:1] == b"\x08" and answer[1:] else 0,
                }
        except TimeoutError:
            yield _failure(grpc.StatusCode.DEADLINE_EXCEEDED, "")
        except grpc.RpcError as error:
            yield _failure(error.code(), error.details() or "")
        except (
            Exception
        ) as error:  # it was cancelled, the channel is closed, or an interceptor raised
            yield _failure(grpc.StatusCode.UNKNOWN, repr(error))


def _failure(code: grpc.StatusCode, message: str) -> Answer:
    return {"code": code.value[0], "message": message, "serving": 0}


def _encode_request(service: str) -> bytes:
    """A HealthCheckRequest: the name is field 1, after its length in groups of seven bits."""
    name, head = service.encode(), bytearray(b"\n")
    length = len(name)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(head) + bytes([length]) + name if name else b""
