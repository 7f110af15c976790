"""The flags of `python -m redial`, which are those of the redial command."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from .._base.settings import Keywords, Settings
from .._supervised import service as _service
from .._types import Tls

_FOOTER = """Examples:
  python -m redial wait 127.0.0.1:39889             print the address that works
  python -m redial wait ps-0:2222 ps-1:2222 --timeout 5m -- python worker.py
  python -m redial wait aggregator:39889 --ca ca.pem --health --json
  python -m redial check aggregator:39889           say why it does not connect

A duration is written 30, 30s, 500ms, 1.5m or inf.
The REDIAL_* variables apply too, and flags win over them.
Exit status: 0 ready, 1 not ready, 2 bad target or usage."""
_FLAG_OF_OPTION = {
    "backoff.": "--backoff-",
    "attempt_timeout": "--attempt-timeout",
    "tls.ca_file": "--ca",
    "tls.cert_file": "--cert",
    "tls.key_file": "--key",
    "tls.server_name": "--server-name",
    "health_service": "--service",
}


class UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(
            epilog=_FOOTER,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **keywords,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{ascii(message[:300])[1:-1]}\nRun 'python -m redial --help' for usage.")


def parse(words: list[str]) -> argparse.Namespace:
    """Raises UsageError. What follows -- is in `command`."""
    parser = _Parser(
        prog="python -m redial",
        description="Waits for gRPC servers, and says why when one cannot be reached.",
    )
    parser.add_argument("--version", action="version", version=f"redial {__version__}")
    parser.add_argument(
        "verb",
        choices=("wait", "check"),
        help="wait for every target and then run the COMMAND after --, or try each address once",
    )
    parser.add_argument(
        "targets", nargs="+", metavar="target", help="host:port, [v6]:port, unix:PATH, ..."
    )
    _add_flags(parser)
    command = words[words.index("--") + 1 :] if "--" in words else None
    words = words[: words.index("--")] if "--" in words else words
    if command == []:
        parser.error("a command must follow --")
    # argparse would echo the word, which may be a target that holds a password.
    if not words or words[0] not in ("wait", "check", "-h", "--help", "--version"):
        parser.error("the first word must be wait or check")
    flags, unknown = parser.parse_known_intermixed_args(words)
    if unknown or (flags.any and flags.verb == "check"):
        parser.error("there is no flag " + [*unknown, "--any"][0].replace(":", "=").split("=")[0])
    flags.command = command or []
    return flags


def read_settings(flags: argparse.Namespace) -> list[Settings]:
    keywords: dict[str, Any] = {
        "timeout": flags.timeout,
        "attempt_timeout": flags.attempt_timeout,
        "health_service": flags.service,
        "proxy": flags.proxy,
        "source_address": flags.source_address,
    }
    keywords = {name: value for name, value in keywords.items() if value is not None}
    if flags.no_fallback:
        keywords["fallback"] = False
    if flags.tls or flags.ca or flags.cert or flags.key or flags.server_name:
        fields = {"server_name": flags.server_name or ""}
        for name in ("ca", "cert", "key"):
            path = getattr(flags, name) or ""
            # A pipe can be read only once.
            if len(flags.targets) > 1 and os.path.exists(path) and Path(path).is_fifo():
                fields[f"{name}_pem"] = Path(path).read_text()
            else:
                fields[f"{name}_file"] = path
        keywords["tls"] = Tls(**fields)
    command = {"json": flags.json, "health": flags.health, "headers": flags.header}
    for name in ("initial", "max", "multiplier", "jitter"):
        if (value := getattr(flags, f"backoff_{name}")) is not None:
            command[name] = min(value, sys.float_info.max)
    everything = [Settings(target, None, None, Keywords(**keywords)) for target in flags.targets]  # type: ignore[misc]
    for settings in everything:
        settings.request["command"] = command
    return everything


def in_terms_of_flags(message: str) -> str:
    for option, flag in () if message.startswith("target") else _FLAG_OF_OPTION.items():
        message = message.replace(option, flag)
    return message


def _add_flags(parser: argparse.ArgumentParser) -> None:
    for flag, text in {
        "--any": "Wait for any one target, and print the one that answered",
        "--json": "Print one JSON object for each target",
        "--health": "Also wait for the gRPC health check to pass",
        "--no-fallback": "Do not try the other loopback addresses",
        "--tls": "Use TLS",
    }.items():
        parser.add_argument(flag, action="store_true", help=text)
    parser.add_argument(
        "--print", choices=("target", "host"), help="Print the working host:port, or only its host"
    )
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="NAME:VALUE",
        help="Send this with the health check; implies --health",
    )
    values: tuple[tuple[str, Callable[[str], object], str, str], ...] = (
        ("--timeout", _duration, "DURATION", "How long to wait (default 30s; 0: one attempt)"),
        (
            "--attempt-timeout",
            _duration,
            "DURATION",
            "How long one attempt may go unanswered (default 5s)",
        ),
        ("--service", str, "NAME", "The service to check; implies --health"),
        ("--proxy", _text, "URL", "An http://, socks5:// or socks5h:// proxy"),
        ("--source-address", _text, "IP", "The local address to leave from"),
        ("--ca", _text, "FILE", "The roots to trust; implies --tls"),
        ("--cert", _text, "FILE", "A client certificate; implies --tls"),
        ("--key", _text, "FILE", "Its private key"),
        ("--server-name", _text, "NAME", "The name to verify; implies --tls"),
        ("--backoff-initial", _duration, "DURATION", "The first delay (default 100ms)"),
        ("--backoff-max", _duration, "DURATION", "The longest delay (default 2s)"),
        ("--backoff-multiplier", _number, "X", "How delays grow (default 2)"),
        ("--backoff-jitter", _number, "X", "From 0 to 1 (default 0.5)"),
    )
    for flag, kind, name, text in values:
        parser.add_argument(flag, type=kind, metavar=name, help=text)


def _duration(typed: str) -> float:
    try:
        seconds = _service.current().core.ask("duration", duration=typed)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    return math.inf if seconds is None else float(seconds)


def _number(typed: str) -> float:
    if not math.isfinite(number := float(typed)):
        raise argparse.ArgumentTypeError(f"{typed} is not a number")
    return number


def _text(typed: str) -> str:
    if not typed:  # most often a shell variable that was not set
        raise argparse.ArgumentTypeError("the value is empty")
    return typed
