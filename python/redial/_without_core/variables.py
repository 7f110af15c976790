"""The REDIAL_* variables that can be followed without the core, as the keywords they stand for."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import Any

from .._base.log import format_from_environment, warn_once
from .._types import Keepalive
from .patterns import Patterns

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = r"(\d+\.?\d*|\.\d+) ?(ns|us|ms|s|m|h)"
_ON, _OFF = ("on", "true", "t", "yes", "y", "1"), ("off", "false", "f", "no", "n", "0")


def _duration(typed: str) -> float:
    text = typed.lower() + ("s" if typed[-1] in "0123456789." else "")
    if text == "inf":
        return math.inf
    if re.sub(_PART, "", text):
        raise ValueError("a duration such as 30, 30s, 1.5m or inf")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))


def _interval(typed: str) -> float:
    if not 0 < (seconds := _duration(typed)) < math.inf:
        raise ValueError("a finite duration above zero, such as 30, 30s or 1.5m")
    return seconds


def _switch(typed: str) -> bool:
    if typed.lower() not in _ON + _OFF:
        raise ValueError("on or off")
    return typed.lower() in _ON


def _patterns(typed: str) -> list[str]:
    try:
        Patterns("it", [typed])
    except ValueError as error:
        raise ValueError(f"a list of patterns, but {error}") from None
    return [typed]


_READERS: dict[str, Callable[[str], Any]] = {
    "timeout": _duration,
    "outage_timeout": _duration,
    "attempt_timeout": _interval,
    "backoff_initial": _interval,
    "backoff_max": _interval,
    "keepalive": lambda typed: None if typed.lower() == "off" else Keepalive(_interval(typed)),
    "calls_wait": _switch,
    "fallback": _switch,
    "use_proxy": _switch,
    "wait_for": _patterns,
    "targets": _patterns,
    "proxy": str,
    "source_address": str,
}
# These REDIAL_* variables are skipped without a warning. Each is either read elsewhere, or affects
# only features that do not exist without the C++ core.
_HARMLESS = ("log", "log_level", "address", "hand_off", "python", "build_dir", "seed")


def read_variables() -> dict[str, Any]:
    """Returns the values of the REDIAL_* variables, keyed by lower-case name without the prefix.

    A variable that is unknown here, or has a bad value, is skipped with a warning.
    """
    values = {}
    for name, typed in os.environ.items():
        key = name.removeprefix("REDIAL_").lower()
        if not name.startswith("REDIAL_") or not typed.strip() or key in _HARMLESS:
            continue
        try:
            values[key] = _READERS[key](typed.strip())
        except KeyError:
            _warn(f"{name[:100]!a} means nothing without redial's core")
        except ValueError as form:
            _warn(f"{name} is {typed[:100]!a}: it must be {form}")
    return values


def _warn(fault: str) -> None:
    warn_once(f"ignored: {fault}", format_from_environment())
