"""python -m redial wait|check TARGET...: the redial command, on this Python's grpcio."""

from __future__ import annotations

import argparse
import json
import logging
import os
import signal
import sys
from typing import Any, TextIO

from .._base import log as _log
from .._base.settings import Settings
from .._base.threads import Signal
from .._supervised import service as _service
from .._supervised.check import Check
from . import flags as _flags
from .wait import ERASE_LINE, Result, wait

_READY, _NOT_READY, _BAD_USAGE = range(3)
_MOST_CHECKS_AT_ONCE = 32
_WAIT_FOR_READER = 0.5


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = record.getMessage()
        if not line.startswith("{"):
            line = f"{_log.timestamp(record.created)} {record.levelname.lower()} {line}"
        return ERASE_LINE + line if _is_terminal(sys.stderr) else line


def main(words: list[str]) -> int:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    _log.LOGGER.addHandler(handler)
    _log.LOGGER.setLevel(logging.INFO)
    variables = dict(os.environ)
    os.environ.setdefault(
        "GRPC_VERBOSITY", "NONE"
    )  # it would say, less clearly, what the diagnosis does
    interruptions: list[int] = []
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        flags = _flags.parse(words)
        everything = _flags.read_settings(flags)
        if flags.verb == "check":
            results = _check(everything)
        else:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda number, _: interruptions.append(number))
            results = wait(
                everything, flags.any, _is_terminal(sys.stderr), lambda: bool(interruptions)
            )
    except _flags.UsageError as error:
        return _complain(str(error), _BAD_USAGE)
    except (ValueError, RuntimeError) as error:
        return _complain(
            _flags.in_terms_of_flags(str(error)),
            _BAD_USAGE if isinstance(error, ValueError) else _NOT_READY,
        )
    all_ready = all(result["ready"] for result in results)
    _print(flags, results, all_ready)
    sys.stdout.flush()
    if interruptions:
        signal.signal(interruptions[0], signal.SIG_DFL)
        signal.raise_signal(interruptions[0])
        return 128 + interruptions[0]  # process 1 of a container does not die of its own signals
    if all_ready and flags.command:
        return _execute(flags, results, variables)
    return _READY if all_ready else _NOT_READY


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
    return [{**check.result, "grpc": None} for check in checks]


def _print(flags: argparse.Namespace, results: list[Result], all_ready: bool) -> None:
    for result in results:
        if flags.json:
            print(json.dumps(result, separators=(",", ":")))
        elif flags.verb == "check" and not flags.print:
            print(
                "" if result is results[0] else "\n",
                _describe(result, sys.stdout)["report"],
                sep="",
                end="",
            )
        # Unless a result is asked for, standard output belongs to the command.
        elif all_ready and (flags.print or not flags.command):
            shown = result["target" if flags.any and not flags.print else "address"]
            print(_describe(result, sys.stdout)["host"] if flags.print == "host" else shown)
        elif flags.verb == "check" and not result["ready"]:
            _write_error(_describe(result, sys.stderr)["report"])
        elif result["stopped"] == "closed":
            why = f": {result['cause']}: {result['hint']}" if result["cause"] else ""
            _complain(f"stopped waiting for {result['target']}{why}")


def _execute(flags: argparse.Namespace, results: list[Result], variables: dict[str, str]) -> int:
    for result in results:
        for warning in _describe(result, sys.stderr)["detours"]:
            line = {"level": "warning", "target": result["target"], "warning": warning}
            _write_error(json.dumps(line) + "\n" if flags.json else f"redial: warning: {warning}\n")
    variables["REDIAL_ADDRESS"] = " ".join(result["address"] for result in results)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a command would too
    try:
        os.execvpe(flags.command[0], flags.command, variables)
    except (OSError, ValueError) as error:
        status = (
            126 if isinstance(error, OSError) and not isinstance(error, FileNotFoundError) else 127
        )
        return _complain(
            f"cannot run {flags.command[0]!a}: {getattr(error, 'strerror', error)}", status
        )


def _describe(result: Result, stream: TextIO) -> Any:
    colour = _is_terminal(stream) and not os.environ.get("NO_COLOR")
    return _service.current().core.ask("print", diagnosis=result, colour=colour)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write_error(text: str) -> None:
    if _log.await_room(_WAIT_FOR_READER):
        print(text, end="", file=sys.stderr, flush=True)


def _complain(message: str, status: int = _NOT_READY) -> int:
    _write_error(f"redial: {message}\n")
    return status
