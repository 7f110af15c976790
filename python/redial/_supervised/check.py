"""Runs `redial.check`, which examines each of a target's addresses once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._base.settings import Settings
from . import service as _service
from .channel_maker import ChannelMaker
from .jobs import Job
from .plan import Plan
from .self_test import find_abilities


class Check:
    """One run of `redial.check`, which tries each of a target's addresses and reports what fails.

    redial's C++ library does most of the work. When it needs a gRPC connection to an address (a
    "probe"), it asks this object. redial's background thread passes each request to
    `handle_message`.
    """

    wake_at = math.inf

    def __init__(self, settings: Settings) -> None:
        """Raises ValueError for a bad target or setting."""
        self._service = _service.current()
        plan = Plan(self._service.core, settings, find_abilities(self._service))
        self._maker = ChannelMaker(self._service, settings, plan)
        self._jobs: dict[int, Job] = {}
        # The diagnosis, in the JSON form that `redial check` prints.
        self.result: dict[str, Any] = {}

    def start(self, on_done: Callable[[], object]) -> None:
        """Begins the examination. A background thread calls `on_done` once `result` is set."""
        self._on_done = on_done
        self._service.start()
        self._service.post(self._start)

    def handle_message(self, what: str, message: Any) -> None:
        supervisor = self._maker.supervisor
        if what == "probe":
            self._jobs[message["job"]] = Job(supervisor, message["job"])
            self._jobs[message["job"]].probe(self._maker, message)
        elif what == "cancel":
            self._jobs.pop(message).cancel()
        else:
            del self._service.listeners[supervisor.number]
            self.result = message
            self._on_done()

    def update(self) -> None:
        pass

    def _start(self) -> None:
        self._service.listeners[self._maker.supervisor.number] = self
        self._maker.supervisor.ask("check", blocks=True)
