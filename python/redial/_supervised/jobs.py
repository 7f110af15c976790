"""Does the work for which the C++ core needs grpcio: health calls, and probes of one address.

Each job runs on a thread of its own, and only reports what happened. The core draws the
conclusions.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc

from .._base.threads import start_thread
from .._compat.real_channel import CONNECTING, IDLE, READY, BlockingRealChannel, RealChannel
from .channel_maker import ChannelMaker
from .supervisor import Supervisor

_CHECK_FOR_CANCEL_EVERY = 0.1

Answer = dict[str, Any]


class Job:
    """One task that redial's C++ library has asked Python to do, such as a health check.

    The task sends its results back with `answer`, perhaps more than once. The library accepts
    results until it cancels the job.
    """

    def __init__(self, supervisor: Supervisor, number: int) -> None:
        self._supervisor = supervisor
        self._number = number
        self.is_cancelled = self.has_returned = False
        self._cancel_call: Callable[[], object] = lambda: None
        # Runs the function that cancels this job's RPC. The default runs it on the calling thread.
        # Cancelling takes the channel's lock and may block, so for health checks Connection sets a
        # runner that can use another thread.
        self.run_cancellation: Callable[[Callable[[], object]], object] = lambda cancel: cancel()

    def answer(self, **fields: Any) -> None:
        self._supervisor.ask("answer", job=self._number, **fields)

    def cancel(self) -> None:
        self.is_cancelled = True
        self.run_cancellation(self._cancel_call)

    def check_health(self, real_channel: RealChannel) -> None:
        start_thread("health", lambda: self.answer(**_read_to_end(self._start_check(real_channel))))

    def watch_health(self, real_channel: RealChannel) -> None:
        def report(response: bytes) -> None:
            self.answer(**_describe(grpc.StatusCode.OK, "", response), has_ended=False)

        def watch() -> None:
            responses = self._start_call(real_channel, "Watch", None)
            self.answer(**_read_to_end(responses, report), has_ended=True)

        start_thread("health", watch)

    def probe(self, maker: ChannelMaker, order: Answer) -> None:
        start_thread("probe", lambda: self._probe(maker, order))

    def _probe(self, maker: ChannelMaker, order: Answer) -> None:
        with contextlib.closing(maker.make_probe(order["uri"], order["mutator"])) as real_channel:
            if not order["calls"]:
                return self.answer(is_connected=self._connects(real_channel))
            # The call is made first, so that it gets gRPC's reason if the connection fails.
            responses = self._start_check(real_channel)
            if connects := self._connects(real_channel):
                self.answer(is_connected=True)
            reply = _read_to_end(responses)
            if connects and reply["code"] == grpc.StatusCode.DEADLINE_EXCEEDED.value[0]:
                # Connecting may have used up the first call's timeout, so the check is made again.
                reply = _read_to_end(self._start_check(real_channel))
            self.answer(**reply, is_connected=real_channel.state() == READY)

    def _connects(self, real_channel: BlockingRealChannel) -> bool:
        """Dials, and returns whether the channel becomes READY.

        A channel that goes back to IDLE has lost a short-lived connection, which counts as failure.
        """
        state, has_begun = real_channel.state(wake=True), False
        while not self.is_cancelled and (state == CONNECTING or (state == IDLE and not has_begun)):
            has_begun |= real_channel.wait(state, _CHECK_FOR_CANCEL_EVERY)
            state = real_channel.state()
        return state == READY

    def _start_check(self, real_channel: RealChannel) -> Iterator[bytes]:
        return self._start_call(real_channel, "Check", self._supervisor.plan.attempt_timeout)

    def _start_call(
        self, real_channel: RealChannel, method: str, timeout: float | None
    ) -> Iterator[bytes]:
        plan = self._supervisor.plan
        request = _encode_request(plan.health_service)
        headers = [(name, value) for name, value in plan.headers]
        try:
            responses, self._cancel_call = real_channel.call(
                f"/grpc.health.v1.Health/{method}", request, timeout, headers
            )
        # Starting a call raises if the channel has been closed.
        except Exception as error:
            return _raise_when_read(error)
        if self.is_cancelled:
            self._cancel_call()
        return responses


def _raise_when_read(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error


def _read_to_end(responses: Iterator[bytes], report: Callable[[bytes], object] = bool) -> Answer:
    """Returns the call's status and last response. Passes each response to `report` on arrival."""
    response = None
    try:
        for response in responses:
            report(response)
    except TimeoutError:
        return _describe(grpc.StatusCode.DEADLINE_EXCEEDED, "", response)
    except grpc.RpcError as error:
        return _describe(error.code(), error.details() or "", response, error.trailing_metadata())
    # The call was cancelled, the channel is closed, or an interceptor raised.
    except Exception as error:
        return _describe(grpc.StatusCode.UNKNOWN, repr(error), response)
    return _describe(grpc.StatusCode.OK, "", response)


def _describe(
    code: grpc.StatusCode,
    message: str,
    response: bytes | None,
    trailers: Iterable[tuple[str, Any]] | None = None,
) -> Answer:
    return {
        "code": code.value[0],
        "message": message,
        "serving_status": None if response is None else _decode_response(response),
        "trailers": {name: value for name, value in trailers or () if isinstance(value, str)},
    }


def _decode_response(response: bytes) -> int:
    """Returns the status in a HealthCheckResponse: field 1, one byte, and absent if zero."""
    return response[1] if len(response) >= 2 and response[0] == 0x08 else 0


def _encode_request(service: str) -> bytes:
    """Serializes a HealthCheckRequest: the service name is field 1, with a varint length."""
    name, head = service.encode(), bytearray(b"\n")
    length = len(name)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(head) + bytes([length]) + name if name else b""
