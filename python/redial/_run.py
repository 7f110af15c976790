"""redial-run COMMAND ARG...: runs a command with redial.install() in every Python under it."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from . import __version__
from ._install import check_patterns

_DESCRIPTION = """Runs COMMAND, and makes every Python process under it use redial for its gRPC
channels. Calls succeed or fail as they would without redial, but their errors explain the cause.
For example: redial-run --wait-for aggregator python worker.py"""
_WAIT_FOR = """make matching calls wait for their server. Each pattern is a glob of a target or of
host:port/service/method. A leading ! excludes, as in 'aggregator:*,!*/Heartbeat'. This flag may be
repeated"""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="redial-run",
        usage="%(prog)s [--wait-for PATTERNS] COMMAND [ARG...]",
        description=_DESCRIPTION,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    parser.add_argument("--wait-for", action="append", metavar="PATTERNS", help=_WAIT_FOR)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    command = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    if not command or not command[0]:
        parser.error("COMMAND is missing")
    try:
        _set_patterns(flags.wait_for)
    except ValueError as error:
        parser.error(str(error))
    paths = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    try:
        # On Windows, exec would return to the shell before `command` had ended.
        if os.name == "nt":
            return subprocess.call(command)
        # Python ignores SIGPIPE, and `command` would inherit that, so the default is restored.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"redial-run: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def _set_patterns(wait_for: list[str]) -> None:
    """Exports --wait-for as REDIAL_WAIT_FOR, and checks the patterns in the environment.

    Raises ValueError for a bad pattern. Without this check, the program that redial-run launches
    would only log a warning about the pattern.
    """
    if wait_for:
        if not all(one.replace(",", " ").split() for one in wait_for):
            raise ValueError("--wait-for needs a pattern, such as 'aggregator:*'")
        check_patterns("--wait-for", wait_for)
        os.environ["REDIAL_WAIT_FOR"] = ",".join(wait_for)
    for name in ("REDIAL_WAIT_FOR", "REDIAL_TARGETS"):
        check_patterns(name, [os.environ.get(name, "")])


if __name__ == "__main__":
    sys.exit(main())
