"""`retry`, for calls that are safe to repeat. It follows Retry in include/redial/retry.h."""

from __future__ import annotations

import asyncio
import math
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import grpc

from ._base.attempt import OUT_OF_TIME, TIMED_ATTEMPT, Attempt
from ._base.ended_call import EndedCall, make_aio_error
from ._base.settings import check_backoff, read_count, read_number, require
from ._compat.status import forget_never_sent, never_sent
from ._types import Backoff

Result = TypeVar("Result")
_UNAVAILABLE_ONLY = (grpc.StatusCode.UNAVAILABLE,)
# The longest delay between attempts, in seconds. time.sleep() overflows on much larger values.
_LONGEST_SLEEP = 1e9


def retry(
    function: Callable[[Attempt], Result],
    *,
    backoff: Backoff | None = None,
    codes: Iterable[grpc.StatusCode] = _UNAVAILABLE_ONLY,
    max_attempts: int = 5,
    timeout: float = math.inf,
) -> Result:
    """Runs `function` on this thread until it succeeds, and returns its result.

    `function` is run again after a grpc.RpcError with one of `codes`, so the server may get a call
    more than once. When a limit is reached, the last error is raised. `max_attempts` includes the
    first attempt, and 0 means no limit. `timeout` covers all attempts together. When it passes,
    calls that `function` has under way on redial's channels end with DEADLINE_EXCEEDED. The
    server's grpc-retry-pushback-ms is honoured.
    """
    schedule = _Schedule(function, backoff, codes, max_attempts, timeout)
    while True:
        attempt = schedule.begin_attempt()
        try:
            return _run_in_time(function, attempt, schedule.time_left())
        except grpc.RpcError as error:
            if (delay := schedule.delay_after(attempt, error)) is None:
                raise
        time.sleep(delay)


async def aio_retry(
    function: Callable[[Attempt], Awaitable[Result]],
    *,
    backoff: Backoff | None = None,
    codes: Iterable[grpc.StatusCode] = _UNAVAILABLE_ONLY,
    max_attempts: int = 5,
    timeout: float = math.inf,
) -> Result:
    """As redial.retry, for a function whose result is to be awaited.

    When `timeout` passes, the attempt is cancelled, and the error is DEADLINE_EXCEEDED.
    """
    schedule = _Schedule(function, backoff, codes, max_attempts, timeout)
    while True:
        attempt = schedule.begin_attempt()
        try:
            return await _await_in_time(function, attempt, schedule.time_left())
        except grpc.RpcError as error:
            if (delay := schedule.delay_after(attempt, error)) is None:
                raise
        await asyncio.sleep(delay)


class _Schedule:
    """Decides whether another attempt follows, and when."""

    def __init__(
        self, function: object, backoff: Any, codes: Any, max_attempts: int, timeout: float
    ) -> None:
        require("function", function, Callable, "a function")
        self._backoff = Backoff() if backoff is None else backoff
        check_backoff(self._backoff)
        self._codes = tuple(require("codes", codes, Iterable, "a list of grpc.StatusCode"))
        for code in self._codes:
            require("each of codes", code, grpc.StatusCode, "a grpc.StatusCode")
        if read_count("max_attempts", max_attempts) < 0:
            raise ValueError(f"max_attempts is {max_attempts}: it must be zero or more")
        if read_number("timeout", timeout) <= 0:
            raise ValueError(f"timeout is {timeout}: it must be above zero")
        self._max_attempts, self._timeout = max_attempts, float(timeout)
        self._attempts = 0
        self._may_have_sent = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._deadline = time.monotonic() + self._timeout
        self._failures = 0
        self._delay_before_jitter = self._backoff.initial

    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def begin_attempt(self) -> Attempt:
        self._attempts += 1
        return Attempt(self._attempts)

    def delay_after(self, attempt: Attempt, error: Any) -> float | None:
        """Returns the seconds until the next attempt, or None if `error` is to be raised."""
        # If `error` is raised, the user may ask never_sent(error) whether the server can have seen
        # the request. The answer must hold for all attempts, and not only for the last. So once any
        # attempt may have been sent, the "never sent" mark is removed from each later error.
        self._may_have_sent |= not never_sent(error)
        if self._may_have_sent:
            forget_never_sent(error)
        if not hasattr(error, "code") or error.code() not in self._codes:
            return None
        if attempt._has_progressed and not attempt._is_out_of_time:
            self._start_afresh()
        else:
            self._failures += 1
            if self._failures == self._max_attempts:
                return None
        delay = _read_pushback(error)
        if delay is None:
            delay = self._draw_delay()
        else:
            self._delay_before_jitter = self._backoff.initial
        return delay if delay < min(self.time_left(), _LONGEST_SLEEP) else None

    def _draw_delay(self) -> float:
        backoff, delay = self._backoff, self._delay_before_jitter
        self._delay_before_jitter = min(backoff.max, delay * backoff.multiplier)
        # SystemRandom is used because the program may have seeded `random` identically in every
        # worker process, which would make them all retry at the same moment.
        return float(delay * (1 - backoff.jitter * random.SystemRandom().random()))


def _read_pushback(error: Any) -> float | None:
    """Returns the server's grpc-retry-pushback-ms in seconds, or None if it sent none.

    Any value but a whole number means "do not retry", and is returned as infinity.
    """
    for key, value in getattr(error, "trailing_metadata", tuple)() or ():
        if key == "grpc-retry-pushback-ms":
            return float(value) / 1000 if value.isascii() and value.isdigit() else math.inf
    return None


def _run_in_time(function: Callable[[Attempt], Result], attempt: Attempt, seconds: float) -> Result:
    """Runs one attempt, and ends its calls on redial's channels after `seconds`."""
    if seconds > threading.TIMEOUT_MAX:
        return function(attempt)
    timer = threading.Timer(seconds, attempt._run_out_of_time)
    timer.name, timer.daemon = "redial-retry", True
    timer.start()
    token = TIMED_ATTEMPT.set(attempt)
    try:
        return function(attempt)
    except (grpc.RpcError, grpc.FutureCancelledError) as error:
        # redial's pure-Python fallback channels can enforce the timeout only by cancelling a call.
        # The caller should see DEADLINE_EXCEEDED, so such a cancellation is converted here.
        was_cancelled = (
            not isinstance(error, grpc.Call) or error.code() == grpc.StatusCode.CANCELLED
        )
        if attempt._is_out_of_time and was_cancelled:
            raise EndedCall(grpc.StatusCode.DEADLINE_EXCEEDED, OUT_OF_TIME) from error
        raise
    finally:
        TIMED_ATTEMPT.reset(token)
        timer.cancel()


async def _await_in_time(
    function: Callable[[Attempt], Awaitable[Result]], attempt: Attempt, seconds: float
) -> Result:
    if seconds == math.inf:
        return await function(attempt)
    task = asyncio.ensure_future(function(attempt))
    timer = asyncio.get_running_loop().call_later(
        seconds, lambda: attempt._run_out_of_time() and task.cancel()
    )
    try:
        return await task
    except asyncio.CancelledError:
        if not attempt._is_out_of_time:
            raise
        raise make_aio_error(grpc.StatusCode.DEADLINE_EXCEEDED, OUT_OF_TIME) from None
    finally:
        timer.cancel()
