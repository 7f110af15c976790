"""From keywords and grpcio's arguments to the library's options."""

from __future__ import annotations

import dataclasses
import math
import numbers
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

import grpc

from . import _credentials, _native
from ._log import warn_once
from ._types import Backoff, Event, Keepalive, Tls

_INT_RANGE = range(-(2**31), 2**31)


class Keywords(TypedDict, total=False):
    """The fields of redial::Options. Durations are seconds, and math.inf is no limit."""

    timeout: float
    outage_timeout: float
    attempt_timeout: float
    max_attempts: int
    backoff: Backoff | None
    stop_on_tls_error: bool
    calls_wait: bool
    health_service: str | None
    fallback: bool
    use_proxy: bool
    tls: Tls | None
    max_send_message_bytes: int
    max_receive_message_bytes: int
    keepalive: Keepalive | None
    service_config: str
    on_event: Callable[[Event], object] | None
    on_connect: Callable[[grpc.Channel], object] | None
    follow_health: bool
    reconnect: bool
    dead_peer_timeout: float
    call_credentials: grpc.CallCredentials | None


def _require(name: str, value: Any, kind: Any, expected: str) -> Any:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    return value


def _number(name: str, value: Any) -> float:
    if math.isnan(_require(name, value, numbers.Real, "a number")):
        raise ValueError(f"{name} is nan: it must be a number")
    return float(value)


def _count(name: str, value: Any) -> int:
    count = operator.index(_require(name, value, numbers.Integral, "an int"))
    if count not in _INT_RANGE:
        raise ValueError(f"{name} is {count}: it must be less than 2**31")
    return count


def _flag(name: str, value: Any) -> bool:
    return bool(_require(name, value, bool, "True or False"))


def _text(name: str, value: Any) -> str:
    return str(_require(name, value, str, "a str"))


def _backoff(name: str, value: Any) -> list[float]:
    fields = vars(_require(name, value, Backoff, "a redial.Backoff"))
    return [_number(f"{name}.{field}", number) for field, number in fields.items()]


def _keepalive(name: str, value: Any) -> tuple[float, float, bool]:
    _require(name, value, Keepalive, "a redial.Keepalive")
    return (
        _number(f"{name}.interval", value.interval),
        _number(f"{name}.timeout", value.timeout),
        _flag(f"{name}.while_idle", value.while_idle),
    )


def _or_none(convert: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else convert(name, value)


# Each converts its value for _native.Options.set.
_PLAIN_KEYWORDS: dict[str, Callable[[str, Any], Any]] = {
    "timeout": _number,
    "outage_timeout": _number,
    "attempt_timeout": _number,
    "max_attempts": _count,
    "backoff": _or_none(_backoff),
    "stop_on_tls_error": _flag,
    "calls_wait": _flag,
    "health_service": _or_none(_text),
    "fallback": _flag,
    "use_proxy": _flag,
    "max_send_message_bytes": _count,
    "max_receive_message_bytes": _count,
    "keepalive": _or_none(_keepalive),
    "service_config": _text,
    "follow_health": _flag,
    "reconnect": _flag,
    "dead_peer_timeout": _number,
}


class Settings:
    """Raises TypeError or ValueError for what can be seen to be wrong without the library."""

    def __init__(
        self,
        credentials: grpc.ChannelCredentials | None,
        arguments: Iterable[tuple[str, Any]] | None,
        compression: grpc.Compression | None,
        keywords: Keywords,
    ) -> None:
        self.options = _native.Options()
        errors, self.log_format, self.log_level = self.options.apply_environment()
        for error in errors if self.log_format != "off" else ():
            warn_once(f"ignored: {error}")
        for name, value in keywords.items():
            if name in _PLAIN_KEYWORDS:
                self.options.set(name, _PLAIN_KEYWORDS[name](name, value))
            elif name not in Keywords.__annotations__:
                raise TypeError(f"redial has no keyword {name!r}")
            elif name.startswith("on_") and value is not None:
                _require(name, value, Callable, "a function")
        self.on_event = keywords.get("on_event")
        self.on_connect = keywords.get("on_connect")
        self._tls, self._plugins = _read_security(credentials, keywords)
        self.uses_tls = self._tls is not None
        for key, value in arguments or ():
            self._add_argument(key, value)
        if compression is not None:
            self._add_argument("grpc.default_compression_algorithm", int(compression))
        self._add_argument("grpc.primary_user_agent", f"grpc-python/{grpc.__version__}")

    def options_with_credentials(self) -> _native.Options:
        """`options` lacks them until now, since they cost threads and copies of PEM text."""
        if self._tls:
            self.options.set("tls", self._tls)
        if self._plugins:
            self.options.set_call_credentials(_credentials.from_plugins(self._plugins))
        return self.options

    def _add_argument(self, key: Any, value: Any) -> None:
        if isinstance(value, int):
            value = _count(f"the option {key!r}", int(value))
        _require(f"the option {key!r}", value, (int, str, bytes), "an int, a str or bytes")
        self.options.add_argument(_require("an option's name", key, (str, bytes), "a str"), value)


def _read_security(
    credentials: grpc.ChannelCredentials | None, given: Keywords
) -> tuple[list[bytes] | None, list[Any]]:
    """The fields of Tls, if TLS is on, and the metadata plugins."""
    tls = given.get("tls")
    plugins: list[Any] = []
    if tls is not None:
        _require("tls", tls, Tls, "a redial.Tls")
    if credentials is not None:
        name = tls.server_name if tls else ""
        if tls is not None and tls != Tls(server_name=name):
            raise ValueError("beside credentials, tls may give only server_name")
        tls, plugins = _credentials.read_channel_credentials(credentials)
        tls = dataclasses.replace(tls, server_name=name)
    if (call_credentials := given.get("call_credentials")) is not None:
        plugins += _credentials.read_call_credentials(call_credentials)
    if tls is None:
        return None, plugins
    kinds = (str, bytes, os.PathLike)
    return [
        os.fsencode(_require(f"tls.{field}", value, kinds, "a str, bytes or a path"))
        for field, value in vars(tls).items()
    ], plugins
