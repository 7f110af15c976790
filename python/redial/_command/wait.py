"""`python -m redial wait`: dials every target, with a status line on a terminal."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from .._base.groups import Group
from .._base.settings import Settings
from .._compat.blocking_channel import Opening
from .._types import Event

ERASE_LINE = "\r\033[K"

Result = dict[str, Any]  # a line of --json


class Target(Opening):
    """Raises ValueError for a bad target or setting, and dials nothing until it is started."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, {"on_event": self._on_event})
        self.arrival: Event | None = None  # it may be gone again by the time that all are ready

    def was_ready(self) -> bool:
        return self.arrival is not None

    def has_stopped(self) -> bool:
        return super().has_stopped() and not self.connection.was_ready

    def close(self) -> Result:
        result: Result = {**self.connection.link.ask("failure")["diagnosis"], "grpc": None}
        self.channel.close()
        if not (event := self.arrival):
            return {
                **result,
                "ready": False,
                "address": None,
                "stopped": result["stopped"] or "closed",
            }
        result.update(ready=True, address=event.address, cause=None, hint=None, stopped=None)
        result.update(
            warning=event.warning or None,
            attempts=event.attempt,
            elapsed_ms=round(1000 * event.elapsed),
        )
        result["addresses"] = [
            {"address": event.address, "cause": None, "detail": "works", "steps": []}
        ]
        return {**result, "grpc": self.connection.link.ask("recipe")}

    def _on_event(self, event: Event) -> None:
        if event.type in ("ready", "recovered"):
            self.arrival = event


def wait(
    everything: list[Settings], any_one: bool, is_live: bool, is_interrupted: Callable[[], bool]
) -> list[Result]:
    targets = [Target(settings) for settings in everything]
    deadline = time.monotonic() + (targets[0].connection.link.plan["timeout"] or math.inf)

    def tick() -> bool:
        if is_live and (missing := [one for one in targets if not one.was_ready()]):
            _draw_status(missing, deadline - time.monotonic())
        return is_interrupted()

    Group(targets, needs_all=not any_one).wait(tick)
    if is_live:
        sys.stderr.write(ERASE_LINE)
    results = [target.close() for target in targets]
    ready = [result for result in results if result["ready"]]
    return ready[:1] if any_one and ready else results


def _draw_status(missing: list[Target], left: float) -> None:
    diagnosis = missing[0].connection.link.ask("failure")["diagnosis"]
    line = f"waiting for {diagnosis['target']}"
    line += f" and {len(missing) - 1} more" if missing[1:] else ""
    line += f": {diagnosis['cause']}" if diagnosis["cause"] else ""
    line += f", attempt {diagnosis['attempts']}"
    line += f", {math.ceil(left)}s left" if 0 < left < math.inf else ""
    # A line that wraps cannot be erased. The end of it is the part that changes.
    width = os.get_terminal_size(sys.stderr.fileno()).columns or len(line) + 1
    sys.stderr.write(ERASE_LINE + line[1 - width :])
    sys.stderr.flush()
