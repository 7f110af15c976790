"""`python -m redial wait|check TARGET...`: the redial command, on this Python's grpcio.

The C++ core parses the flags and prints all output. This module opens the channels.
"""

from __future__ import annotations

import base64
import os
import signal
from typing import Any

from ._base.groups import Group
from ._base.settings import Settings
from ._base.threads import Signal
from ._compat.blocking_channel import Opening
from ._supervised import service
from ._supervised.check import Check
from ._supervised.core import Core
from ._types import Event

_MOST_CHECKS_AT_ONCE = 32

# The outcome for one target, in the JSON form that the C++ core reads.
Result = dict[str, Any]


def main(words: list[str]) -> int:
    """Runs the redial command and returns its exit code, unless it execs the words after --."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    core = service.current().core
    encoded = [base64.b64encode(os.fsencode(word)).decode() for word in words]
    request = core.ask("command_parse", words=encoded)
    if "exit_code" in request:
        return int(request["exit_code"])
    everything = [Settings(target, None, None, {}) for target in request["targets"]]
    for settings in everything:
        settings.is_of_command = True
    try:
        results = (
            _check(everything) if request["check"] else _wait(core, everything, request["any"])
        )
    except (ValueError, RuntimeError) as error:
        is_bad_input = isinstance(error, ValueError)
        return int(core.ask("command_refuse", message=str(error), is_bad_input=is_bad_input))
    # "command_finish" may exec the program named after `--`. Python ignores SIGPIPE, and that
    # program would inherit the setting, so the default is restored.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return int(core.ask("command_finish", blocks=True, results=results))


def _check(everything: list[Settings]) -> list[Result]:
    checks, changed = [Check(settings) for settings in everything], Signal()
    running: list[Check] = []
    for check in checks:
        while len(running := [one for one in running if not one.result]) >= _MOST_CHECKS_AT_ONCE:
            changed.wait()
        running.append(check)
        check.start(changed.set)
    while not all(check.result for check in running):
        changed.wait()
    return [
        {"ready": one.result["ready"], "diagnosis": one.result, "recipe": None} for one in checks
    ]


class _Target(Opening):
    """One target of `wait`.

    It counts as ready only once its "ready" or "recovered" event has arrived, because the printed
    result is made from that event.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, {"on_event": self._on_event})
        self._has_arrived = False

    def was_ready(self) -> bool:
        return self._has_arrived

    def has_stopped(self) -> bool:
        return super().has_stopped() and not self.connection.was_ready

    def close(self) -> Result:
        result: Result = self.connection.supervisor.ask("result_of_wait")
        self.channel.close()
        return result

    def _on_event(self, event: Event) -> None:
        self._has_arrived |= event.type in ("ready", "recovered")


def _wait(core: Core, everything: list[Settings], any_one: bool) -> list[Result]:
    targets = [_Target(settings) for settings in everything]

    def tick() -> bool:
        """Redraws the status line, and returns whether a signal has interrupted the wait."""
        if missing := [one for one in targets if not one.was_ready()]:
            first = missing[0].connection.supervisor.ask("failure")["diagnosis"]
            core.ask("command_draw_status", blocks=True, first=first, others=len(missing) - 1)
        return bool(core.ask("command_is_interrupted"))

    Group(targets, needs_all=not any_one).wait(tick)
    core.ask("command_erase_status", blocks=True)
    results = [target.close() for target in targets]
    ready = [result for result in results if result["ready"]]
    return ready[:1] if any_one and ready else results
