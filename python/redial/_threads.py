"""Ways to wait and to run the user's code that hold no lock while they do."""

from __future__ import annotations

import collections
import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable

# A signal that another thread takes does not interrupt a wait.
_CHECK_SIGNALS_EVERY = 0.2
LONGEST_FLUSH = 1.0


def start_thread(name: str, function: Callable[[], object]) -> None:
    threading.Thread(target=function, name=f"redial-{name}", daemon=True).start()


def run_logging_errors(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except BaseException:
        with contextlib.suppress(Exception):
            logging.getLogger("redial").exception("redial: exception on a background thread")


class Signal:
    """Ends one wait, now or later. Unlike threading.Event, a signal handler can use it."""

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


class Serial:
    """Runs tasks in order, on a thread that lasts while there are any."""

    def __init__(self, name: str, most_queued: int | None = None) -> None:
        self._name = name
        self._tasks: collections.deque[Callable[[], object]] = collections.deque(maxlen=most_queued)
        self._running = threading.Lock()  # only ever tried
        self._busy_since = 0.0
        self._thread: int | None = None

    def add(self, task: Callable[[], object]) -> None:
        self._tasks.append(task)
        if self._running.acquire(blocking=False):
            self._busy_since = time.monotonic()
            try:
                start_thread(self._name, self._drain)
            except RuntimeError:  # the next task tries again
                self._running.release()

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
