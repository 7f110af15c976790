"""One attempt of `redial.retry`, and how its calls are ended when the timeout passes."""

from __future__ import annotations

import contextvars
import threading
import weakref
from typing import Protocol

import grpc

from .ended_call import EndedCall

OUT_OF_TIME = "Deadline Exceeded: the timeout of redial.retry has passed."


class Cuttable(Protocol):
    def cut_for_retry(self) -> None:
        """Ends the call, because its attempt is out of time."""


class Attempt:
    """The argument that `redial.retry` passes to the function that it runs."""

    def __init__(self, number: int) -> None:
        self.number = number  # counted from 1
        self._has_progressed = self._is_out_of_time = False
        self._lock = threading.RLock()
        self._calls: weakref.WeakSet[Cuttable] = weakref.WeakSet()

    def progress(self) -> None:
        """Tells `redial.retry` that this attempt has done useful work. Any thread may call this.

        This is meant for a long-lived streaming RPC: call it when a response arrives, for example.
        The `timeout` that was passed to `retry` then no longer applies to this attempt. If the
        attempt fails later, `timeout`, `max_attempts` and the backoff all start afresh.
        """
        self._has_progressed = True

    def _add_call(self, call: Cuttable) -> None:
        """Registers a call to be ended when time runs out. Raises if time has already run out."""
        with self._lock:
            if self._is_out_of_time:
                raise EndedCall(grpc.StatusCode.DEADLINE_EXCEEDED, OUT_OF_TIME)
            self._calls.add(call)

    def _run_out_of_time(self) -> bool:
        """Runs when the `timeout` of `redial.retry` passes. Returns whether the attempt must end.

        If `progress()` has been called, the timeout no longer applies, and this returns False.
        Otherwise this ends the attempt's RPCs and returns True.
        """
        with self._lock:
            self._is_out_of_time = not self._has_progressed
            calls = list(self._calls) if self._is_out_of_time else []
        for call in calls:
            call.cut_for_retry()
        return self._is_out_of_time


# The attempt of `redial.retry` that is running in this context, if that attempt has a timeout.
# redial's blocking channels register each RPC with the attempt, so that the timeout can end the
# RPC. `redial.aio.retry` does not need this variable. It cancels the attempt's task instead, which
# ends the task's RPCs even on channels that are not redial's.
TIMED_ATTEMPT: contextvars.ContextVar[Attempt | None] = contextvars.ContextVar(
    "timed_attempt", default=None
)
