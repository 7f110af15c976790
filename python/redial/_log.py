"""Events, as records of logging.getLogger("redial")."""

from __future__ import annotations

import json
import logging
from datetime import datetime, timezone
from typing import Any

from ._types import Event

LOGGER = logging.getLogger("redial")
_warned: set[str] = set()


def warn_once(warning: str) -> None:
    if warning not in _warned:
        _warned.add(warning)
        LOGGER.warning("redial: %s", warning)


def log_event(event: Event, log_format: str, least_level: str | None) -> None:
    """`log_format` and `least_level` come from REDIAL_LOG and REDIAL_LOG_LEVEL."""
    level: int = getattr(logging, event.level.upper())
    least = getattr(logging, least_level.upper()) if least_level else LOGGER.getEffectiveLevel()
    if log_format == "off" or level < least or level <= LOGGER.manager.disable:
        return
    fields = {"event": event.type, **vars(event)}
    for in_every_record in ("time", "level", "type"):
        del fields[in_every_record]
    line = _as_json(event, fields) if log_format == "json" else _as_text(event)
    record = LOGGER.makeRecord(LOGGER.name, level, __file__, 0, "%s", (line,), None, extra=fields)
    if least_level and logging.lastResort and not LOGGER.hasHandlers():
        logging.lastResort.handle(record)  # which by itself would show only warnings
    else:
        LOGGER.handle(record)


def _as_json(event: Event, fields: dict[str, Any]) -> str:
    time = datetime.fromtimestamp(event.time, timezone.utc).isoformat(timespec="milliseconds")
    line = {"time": time.replace("+00:00", "Z"), "level": event.level, **fields, "labels": {}}
    return json.dumps({key: None if value == "" else value for key, value in line.items()})


def _as_text(event: Event) -> str:
    words = {
        "target": event.target,
        "address": event.address != event.target and event.address,
        "cause": event.cause,
        "attempt": event.attempt,
        "repeats": event.repeats,
        "elapsed": f"{event.elapsed:.3f}s",
    }
    facts = " ".join(f"{key}={value}" for key, value in words.items() if value)
    return " | ".join(filter(None, (f"redial: {event.type} {facts}", event.hint, event.warning)))
