"""Writes events to logging.getLogger("redial"). One thread writes the events of every channel."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import logging
import math
import os
import select
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from .._types import Event
from .threads import LONGEST_FLUSH, Signal, TaskThread

LOGGER = logging.getLogger("redial")
_MOST_QUEUED = 100_000
_LONGEST_WRITE = 0.2
_warned: set[str] = set()
_queue = TaskThread("log", _MOST_QUEUED)


def warn_once(warning: str, log_format: str = "text") -> None:
    if log_format == "off" or warning in _warned:
        return
    _warned.add(warning)
    line = f"redial: {warning}"
    if log_format == "json":
        line = json.dumps({"time": _timestamp(), "level": "warning", "warning": warning})
    write = functools.partial(LOGGER.warning, "%s", line)
    write() if not _queue.is_busy() and await_room(0) else _write_later(write)


def format_from_environment() -> str:
    """Returns the value of REDIAL_LOG. Used where the C++ core is not there to read it."""
    return os.environ.get("REDIAL_LOG", "").strip().lower()


def least_level(log_format: str, level_name: str | None) -> float:
    """Returns the lowest level that is logged, given REDIAL_LOG and REDIAL_LOG_LEVEL."""
    least: int = getattr(logging, level_name.upper()) if level_name else LOGGER.getEffectiveLevel()
    return math.inf if log_format == "off" else max(least, LOGGER.manager.disable + 1)


def log_event(event: Event, line: str, log_format: str, level_name: str | None) -> None:
    """Queues `event` for the log. `line` is the event, already formatted as text or JSON."""
    level: int = getattr(logging, event.level.upper())
    if level < least_level(log_format, level_name):
        return
    fields = {"event": event.type, **vars(event)}
    for in_every_record in ("time", "level", "type"):
        del fields[in_every_record]

    def write() -> None:
        record = LOGGER.makeRecord(
            LOGGER.name, level, __file__, 0, "%s", (line,), None, extra=fields
        )
        if level_name and logging.lastResort and not LOGGER.hasHandlers():
            # With no handlers, logging would pass only warnings and errors to lastResort. Calling
            # it directly lets REDIAL_LOG_LEVEL show lower levels too.
            logging.lastResort.handle(record)
        else:
            LOGGER.handle(record)

    _write_later(write)


def after_all(task: Callable[[], object]) -> None:
    """Runs `task` after the log lines that are already queued have been written.

    The thread that writes the log can be held up, for example by a full pipe. If that thread has
    been busy for over LONGEST_FLUSH seconds, `task` runs at once instead, on the calling thread.
    """
    _queue.after_all(task)


def is_logging() -> bool:
    """Whether the caller is running on the thread that writes the log."""
    return _queue.is_current()


def await_room(timeout: float | None) -> bool:
    """Waits until every log handler's stream is writable. Returns False on timeout.

    A write to a full pipe would block while holding locks that the interpreter needs to exit.
    """
    for handler in _handlers():
        with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
            poller = select.poll()
            poller.register(handler.stream, select.POLLOUT)  # type: ignore[attr-defined]
            if not poller.poll(None if timeout is None else 1000 * timeout):
                return False
    return True


def _timestamp() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _write_later(write: Callable[[], object]) -> None:
    _queue.add(lambda: await_room(None) and write())


def _handlers() -> Iterator[logging.Handler]:
    logger: logging.Logger | None = LOGGER
    while logger:
        yield from logger.handlers
        logger = logger.parent if logger.propagate else None
    if logging.lastResort and not LOGGER.hasHandlers():
        yield logging.lastResort


@atexit.register
def flush() -> None:
    flushed = Signal()
    _queue.after_all(flushed.set)
    if await_room(0):
        flushed.wait(LONGEST_FLUSH)
    _queue.clear()
    # At exit, logging takes each handler's lock. A handler that is stuck in a write would never
    # release its lock, so it is given a new one.
    for handler in _handlers():
        if handler.lock and handler.lock.acquire(timeout=_LONGEST_WRITE):
            handler.lock.release()
        elif handler.lock:
            handler.createLock()


def _start_afresh() -> None:
    global _queue
    _queue = TaskThread("log", _MOST_QUEUED)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_start_afresh)
