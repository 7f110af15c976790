"""Helpers for waiting and for running tasks on background threads.

They block on no lock that a finalizer or a signal handler could find held.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import heapq
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

# An OS signal that is delivered to another thread does not interrupt a wait on a lock. So waits
# wake this often, to let Python run its signal handlers.
_CHECK_SIGNALS_EVERY = 0.2
LONGEST_FLUSH = 1.0

_Value = TypeVar("_Value")


def start_thread(name: str, function: Callable[[], object]) -> None:
    threading.Thread(target=function, name=f"redial-{name}", daemon=True).start()


def call_on(
    loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object
) -> None:
    try:
        loop.call_soon_threadsafe(function, *arguments)
    except RuntimeError:
        return  # the loop is closed, so nobody is waiting


def is_exiting() -> bool:
    """Whether the main thread and all other non-daemon threads have ended."""
    if threading.main_thread().is_alive():
        return False
    return not any(not one.daemon and one.is_alive() for one in threading.enumerate())


def log_error(what: str) -> None:
    """Logs `what` with the traceback of the exception that is being handled."""
    with contextlib.suppress(Exception):
        logging.getLogger("redial").exception("redial: %s", what)


def run_logging_errors(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except BaseException:
        log_error("exception on a background thread")


class MadeOnFirstUse(Generic[_Value]):
    """A lazy attribute. The first time that it is read on an object, `make` supplies its value.

    Unlike functools.cached_property, this takes no lock, and yet all threads get the same value.
    """

    def __init__(self, make: Callable[[], _Value]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: Any = None) -> _Value:
        value: _Value = vars(instance).setdefault(self._name, self._make())
        return value


class Signal:
    """An event that resets itself: `set` ends the current `wait`, or else the next one.

    Unlike threading.Event, it is safe to use in a signal handler.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._lock.release()

    def wait(self, timeout: float = math.inf) -> bool:
        deadline = time.monotonic() + timeout
        while not self._lock.acquire(timeout=max(0, min(timeout, _CHECK_SIGNALS_EVERY))):
            if (timeout := deadline - time.monotonic()) <= 0:
                return False
        return True


class TaskThread:
    """Runs tasks in order, on a thread that lasts while there are any."""

    def __init__(self, name: str, most_queued: int | None = None) -> None:
        self._name = name
        self._tasks: collections.deque[Callable[[], object]] = collections.deque(maxlen=most_queued)
        # This lock is held while the thread runs. It is only ever acquired without blocking.
        self._running = threading.Lock()
        self._busy_since = 0.0
        self._thread: int | None = None

    def add(self, task: Callable[[], object]) -> bool:
        """Queues `task`.

        Returns False if no thread could be started; the next `add` tries again.
        """
        self._tasks.append(task)
        if self._running.acquire(blocking=False):
            self._busy_since = time.monotonic()
            try:
                start_thread(self._name, self._drain)
            except RuntimeError:
                self._running.release()
                return False
        return True

    def add_or_run_here(self, task: Callable[[], object]) -> None:
        if not self.add(task) and self._running.acquire(blocking=False):
            self._drain()

    def after_all(self, task: Callable[[], object]) -> None:
        """Runs `task` after those that are queued, or now if they are too slow to wait for."""
        is_behind = time.monotonic() > self._busy_since + LONGEST_FLUSH
        self.add(task) if self._running.locked() and not is_behind else task()

    def is_current(self) -> bool:
        return self._thread == threading.get_ident()

    def is_busy(self) -> bool:
        return self._running.locked()

    def clear(self) -> None:
        self._tasks.clear()

    def _drain(self) -> None:
        while True:
            self._thread = threading.get_ident()
            with contextlib.suppress(IndexError):
                while True:
                    run_logging_errors(self._tasks.popleft())
            self._thread = None
            self._running.release()
            if not self._tasks or not self._running.acquire(blocking=False):
                return


class Timetable:
    """Runs tasks at their times, one by one, on a thread that lasts while any are left."""

    def __init__(self, name: str) -> None:
        # Maps the ticket that `add` returned to its task, until the task is run or cancelled.
        self._tasks: dict[int, Callable[[], object]] = {}
        self._tickets = itertools.count(1)
        self._new: collections.deque[tuple[float, int]] = collections.deque()
        # A heap of (time due, ticket). Only the timetable's own thread touches it.
        self._times: list[tuple[float, int]] = []
        self._changed = Signal()
        self._thread = TaskThread(name, most_queued=1)

    def add(self, delay: float, task: Callable[[], object]) -> int:
        """Schedules `task` to run in `delay` seconds, and returns a ticket to pass to `cancel`.

        If no thread can be started and the task is already due, it runs on the calling thread.
        """
        ticket = next(self._tickets)
        self._tasks[ticket] = task
        self._new.append((time.monotonic() + delay, ticket))
        self._changed.set()
        if not self._thread.add(self._run) and delay <= 0:
            self._run_unless_cancelled(ticket)
        return ticket

    def cancel(self, ticket: int) -> None:
        if self._tasks.pop(ticket, None) and not self._tasks:
            self._changed.set()

    def _run(self) -> None:
        times = self._times
        while self._tasks or self._new:
            while self._new:
                heapq.heappush(times, self._new.popleft())
            if len(times) > 2 * len(self._tasks):
                self._drop_cancelled()
            left = times[0][0] - time.monotonic() if times else math.inf
            if left <= 0:
                self._run_unless_cancelled(heapq.heappop(times)[1])
            elif self._tasks:
                self._changed.wait(left)
        self._drop_cancelled()

    def _run_unless_cancelled(self, ticket: int) -> None:
        if task := self._tasks.pop(ticket, None):
            run_logging_errors(task)

    def _drop_cancelled(self) -> None:
        self._times[:] = sorted(one for one in self._times if one[1] in self._tasks)
