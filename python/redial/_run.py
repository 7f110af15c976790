"""redial-run COMMAND ARG...: runs a command with redial.install() in every Python under it."""

import os
import signal
import sys
from pathlib import Path

_USAGE = """usage: redial-run COMMAND [ARG...]

Runs COMMAND. In every Python process under it, insecure_channel and secure_channel, of grpc and of
grpc.aio, open redial's channels. For example: redial-run python worker.py"""


def main() -> int:
    command = sys.argv[2:] if sys.argv[1:2] == ["--"] else sys.argv[1:]
    if command[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if not command or not command[0] or command[0].startswith("-"):
        print(_USAGE, file=sys.stderr)
        return 2
    paths = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a command would too
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"redial-run: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(main())
