"""Delivers one connection's events to the log and to the user's on_event callback."""

from __future__ import annotations

import atexit
import functools
import json
import logging
from collections.abc import Callable
from typing import Any

from .._base import log as _log
from .._base.threads import MadeOnFirstUse, Signal, TaskThread
from .._types import Event, read_event
from . import service as _service
from .plan import Plan

_MOST_QUEUED = 1000
_LONGEST_WAIT_AT_EXIT = 0.2

OnEvent = Callable[[Event], object]


class Events:
    _queue = MadeOnFirstUse(lambda: TaskThread("events", _MOST_QUEUED))

    def __init__(self, plan: Plan, find_callback: Callable[[], OnEvent | None]) -> None:
        self._log_settings = plan.log_format, plan.log_level
        self._find_callback = find_callback

    def wants_ready(self) -> bool:
        """Returns whether the log or on_event wants the "ready" event even if nothing failed."""
        logs_it = _log.least_level(*self._log_settings) <= logging.INFO
        return logs_it or self._find_callback() is not None

    def add(self, message: dict[str, Any]) -> None:
        event = read_event(message["time"], json.loads(message["json"]))
        # "text" is null if the C++ core has logged the event itself, as under `python -m redial`.
        if message["text"]:
            line = message["json" if self._log_settings[0] == "json" else "text"]
            _log.log_event(event, line, *self._log_settings)
        if self._find_callback():
            self._queue.add(functools.partial(self._deliver, event))

    def after_all(self, task: Callable[[], object]) -> None:
        """Runs `task` once the events so far have reached on_event and the log.

        If the thread that serves either one has been busy for over a second, `task` does not wait
        for that thread.
        """
        self._queue.after_all(lambda: _log.after_all(task))

    def is_delivering_here(self) -> bool:
        return self._queue.is_current() or _log.is_logging()

    def _deliver(self, event: Event) -> None:
        if on_event := self._find_callback():
            on_event(event)


@atexit.register
def _take_last_events() -> None:
    """Collects the core's pending events at exit, so that a short program still logs its warnings.

    The log's own exit handler runs after this one, and flushes them.
    """
    service, taken = _service.current(), Signal()
    if service.listeners:
        service.core.ask("drain_events", blocks=True)
        service.post(service.take_news)
        service.post(taken.set)
        taken.wait(_LONGEST_WAIT_AT_EXIT)
