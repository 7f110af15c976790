"""Checks redial's keywords and grpcio's arguments, and makes a JSON request for the C++ core."""

from __future__ import annotations

import base64
import dataclasses
import numbers
import operator
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Optional, SupportsInt, TypedDict

import grpc

from .._compat import credentials as _credentials
from .._types import Backoff, Event, Keepalive, Tls

ChannelOptions = Optional[Iterable[tuple[str, Any]]]
_INT_LIMIT = 2**31
_SOCKET_HOOKS = {"grpc.socket_mutator", "grpc.socket_factory"}
# The launcher `redial-run` puts this folder on PYTHONPATH. Finding it there shows that the program
# was started that way, so messages can suggest the launcher's flags.
_STARTUP_FOLDER = os.path.join("redial", "_startup")
# grpcio's version as one number, such as 1051 for 1.51.
_GRPC_RELEASE = sum(map(operator.mul, map(int, re.findall(r"\d+", grpc.__version__)), (1000, 1)))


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
    on_connect: Callable[[Any], object] | None
    follow_health: bool
    reconnect: bool
    dead_peer_timeout: float
    call_credentials: grpc.CallCredentials | None
    wait_for: str | Sequence[str]
    proxy: str
    source_address: str


class TakeOver(NamedTuple):
    """The arguments that were passed to redial.install()."""

    wait_for: list[str] | None


def require(name: str, value: Any, kind: Any, expected: str) -> Any:
    """Returns `value` if it is a `kind`, or raises TypeError. A bool does not count as a number."""
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    return value


def read_number(name: str, value: Any) -> float:
    """Checks `value` and returns it as a float.

    Settings are sent to redial's C++ library as JSON, which has no infinity. So infinity is
    returned as the largest float, and the library converts it back.
    """
    if require(name, value, numbers.Real, "a number") != value:
        raise ValueError(f"{name} is nan: it must be a number")
    return float(max(-sys.float_info.max, min(value, sys.float_info.max)))


def read_count(name: str, value: Any) -> int:
    count = operator.index(require(name, value, numbers.Integral, "an int"))
    if not -_INT_LIMIT <= count < _INT_LIMIT:
        raise ValueError(f"{name} is {count}: it must be less than 2**31")
    return count


def _flag(name: str, value: Any) -> bool:
    return bool(require(name, value, bool, "True or False"))


def _text(name: str, value: Any) -> str:
    return str(require(name, value, str, "a str"))


def read_patterns(name: str, value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    require(name, value, Sequence, "a str or a list of them")
    return [_text(f"each pattern of {name}", pattern) for pattern in value]


def _backoff(name: str, value: Any) -> dict[str, float]:
    fields = vars(require(name, value, Backoff, "a redial.Backoff"))
    return {field: read_number(f"{name}.{field}", number) for field, number in fields.items()}


def check_backoff(backoff: Backoff) -> None:
    """Raises ValueError for a bad Backoff.

    redial's C++ library normally checks a channel's backoff. This function is for `redial.retry`,
    which does not use that library, and for channels that have to run without the library.
    """
    fields = _backoff("backoff", backoff)
    # read_number() has turned infinity into this value.
    largest = sys.float_info.max
    for name, holds, rule in (
        ("initial", 0 < fields["initial"] < largest, "above zero and finite"),
        (
            "max",
            fields["initial"] <= fields["max"] < largest,
            "finite, and at least backoff.initial",
        ),
        ("multiplier", 1 <= fields["multiplier"] < largest, "1 or more, and finite"),
        ("jitter", 0 <= fields["jitter"] <= 1, "from 0 to 1"),
    ):
        if not holds:
            raise ValueError(f"backoff.{name} is {getattr(backoff, name)}: it must be {rule}")


def _keepalive(name: str, value: Any) -> dict[str, float]:
    require(name, value, Keepalive, "a redial.Keepalive")
    return {
        "interval": read_number(f"{name}.interval", value.interval),
        "timeout": read_number(f"{name}.timeout", value.timeout),
        "while_idle": _flag(f"{name}.while_idle", value.while_idle),
    }


def _or_none(convert: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else convert(name, value)


# For each keyword, the function that checks its value and converts it for redial's C++ library.
_PLAIN_KEYWORDS: dict[str, Callable[[str, Any], Any]] = {
    "timeout": read_number,
    "outage_timeout": read_number,
    "attempt_timeout": read_number,
    "max_attempts": read_count,
    "backoff": _or_none(_backoff),
    "stop_on_tls_error": _flag,
    "calls_wait": _flag,
    "health_service": _or_none(_text),
    "fallback": _flag,
    "use_proxy": _flag,
    "max_send_message_bytes": read_count,
    "max_receive_message_bytes": read_count,
    "keepalive": _or_none(_keepalive),
    "service_config": _text,
    "follow_health": _flag,
    "reconnect": _flag,
    "dead_peer_timeout": read_number,
    "wait_for": read_patterns,
    "proxy": _text,
    "source_address": _text,
}


class Settings:
    """The checked arguments of one channel.

    The user's callbacks must not be stored here. redial's background thread keeps this object alive
    until the channel is closed. If a stored callback referred to the channel, an unclosed channel
    could never be garbage-collected.
    """

    def __init__(
        self,
        target: str,
        credentials: grpc.ChannelCredentials | None,
        options: ChannelOptions,
        keywords: Keywords,
        compression: grpc.Compression | None = None,
        interceptors: Iterable[Any] | None = None,
        *,
        like_grpcio: bool = False,
        take_over: TakeOver | None = None,
    ) -> None:
        """Checks the arguments, and raises TypeError or ValueError for a bad one.

        These are only the basic checks, such as of types. redial's C++ library checks the rest when
        the channel is opened.

        With `like_grpcio`, any target that gRPC can dial is accepted, and a scheme such as https://
        does not turn TLS on.
        """
        self.target = _as_text("target", target)
        self.credentials = credentials
        self.compression = compression
        self.like_grpcio, self.take_over = like_grpcio, take_over
        # Only asyncio channels take interceptors.
        self.interceptors = None if interceptors is None else tuple(interceptors)
        if compression is not None:
            require("compression", compression, int, "a grpc.Compression")
        self.call_credentials = keywords.get("call_credentials")
        self.options, has_pointer = _read_options(options or ())
        # As in plain grpcio, only plaintext channels share a socket. Sharing needs the same
        # credentials object, and grpcio makes new credentials for each secure channel.
        self.may_share = like_grpcio and not keywords and credentials is None and not has_pointer
        self._values = _read_keywords(keywords)
        kind, tls = _read_security(credentials, keywords.get("tls"))
        if tls is not None:
            self._values["tls"] = [_encode(f"tls.{name}", one) for name, one in vars(tls).items()]
        # "plaintext", "ssl" (redial can read the certificates) or "opaque" (it cannot). None means
        # that redial makes the credentials itself.
        self.credentials_kind = kind or ("plaintext" if like_grpcio and tls is None else None)
        if self.call_credentials is not None:
            require(
                "call_credentials",
                self.call_credentials,
                grpc.CallCredentials,
                "grpc.CallCredentials",
            )
        self._has_keywords = bool(keywords)
        self._has_on_connect = keywords.get("on_connect") is not None
        # redial.install() patches functions such as grpc.insecure_channel to return redial's
        # channels. Such a channel is "taken over" if the program believes that it has a plain
        # grpcio channel. A program that passes one of redial's own keyword arguments, such as
        # `outage_timeout`, evidently knows about redial.
        self.is_taken_over = take_over is not None and not keywords
        # True for the channels of `python -m redial`.
        self.is_of_command = False

    def has_socket_hooks(self) -> bool:
        return any(name in _SOCKET_HOOKS for name, _ in self.options)

    def options_with(self, ours: dict[str, Any]) -> list[tuple[str, Any]]:
        """Returns the user's channel options and `ours`, which replace any of the same name."""
        return [one for one in self.options if one[0] not in ours] + list(ours.items())

    def find_warnings(self) -> list[str]:
        return [
            f"gRPC ignores the channel argument {name!a}, because it is a float. Make it an int."
            for name, value in self.options
            if isinstance(value, float)
        ]

    def make_request(self) -> dict[str, Any]:
        """Returns these settings as JSON data for redial's C++ library."""
        return {
            "target": self.target,
            "settings": self._values,
            "lax": self.like_grpcio,
            "credentials": self.credentials_kind,
            "arguments": self._plain_options(),
            "grpc_release": _GRPC_RELEASE,
            "default_roots_file": _credentials.default_roots_file(),
            "has_call_credentials": self.call_credentials is not None,
            "has_on_connect": self._has_on_connect,
            "has_socket_hooks": self.has_socket_hooks(),
            "has_interceptors": bool(self.interceptors),
            "is_of_command": self.is_of_command,
            "is_drop_in": self.like_grpcio and not self._has_keywords,
            "has_own_credentials": self.credentials_kind is not None,
            "is_taken_over": self.is_taken_over,
            "installed_wait_for": self.take_over and self.take_over.wait_for,
            "wait_for_name": self._name_wait_for(),
        }

    def key(self) -> Hashable:
        """Returns a key under which to cache what is computed from these settings.

        Two keys are equal only if their options are equal and in the same order. This key and
        `sharing_key` are meaningful only if `may_share` is true.
        """
        return self._key_with(self.options)

    def sharing_key(self) -> Hashable:
        """Like `key`, but ignores the order of the options, and whether text is str or bytes."""
        return self._key_with(frozenset(self._plain_options().items()))

    def _key_with(self, options: Hashable) -> Hashable:
        patterns = self.take_over and self.take_over.wait_for
        return (
            self.target,
            self.compression,
            bool(self.interceptors),
            self.is_taken_over,
            None if patterns is None else tuple(patterns),
            options,
        )

    def _plain_options(self) -> dict[str, int | str]:
        """Returns the options whose values are numbers or text.

        If two options have the same name, this keeps the first, as gRPC does.
        """
        return {
            name: int(value) if isinstance(value, int) else _decode(value)
            for name, value in reversed(self.options)
            if isinstance(value, (int, str, bytes))
        }

    def _name_wait_for(self) -> str:
        """Names, for messages, the setting with which this user can choose which calls wait."""
        if "wait_for" in self._values:
            return "the keyword wait_for"
        if self.take_over and self.take_over.wait_for is not None:
            return "wait_for of redial.install()"
        if not self.is_taken_over:
            return "the keyword wait_for or REDIAL_WAIT_FOR"
        if _STARTUP_FOLDER in os.environ.get("PYTHONPATH", ""):
            return "--wait-for of redial-run or REDIAL_WAIT_FOR"
        return "wait_for of redial.install() or REDIAL_WAIT_FOR"


def _as_text(name: str, value: str | bytes) -> str:
    return value if type(value) is str else _decode(require(name, value, (str, bytes), "a str"))


def _decode(value: str | bytes) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _encode(name: str, value: Any) -> str:
    require(name, value, (str, bytes, os.PathLike), "a str, bytes or a path")
    return base64.b64encode(os.fsencode(value)).decode()


def _read_options(options: Iterable[Any]) -> tuple[tuple[tuple[str, Any], ...], bool]:
    """Returns the checked channel options, and whether gRPC takes any of them as a pointer."""
    pairs, has_pointer = [], False
    for option in options:
        if isinstance(option, (str, bytes)) or not hasattr(option, "__len__") or len(option) != 2:
            raise ValueError("options must be a list of (name, value) pairs")
        name, value = option
        name = _as_text("an option's name", name)
        if isinstance(value, int):
            if not -_INT_LIMIT <= value < _INT_LIMIT:
                raise ValueError(f"the option {name!r} is {int(value)}: it must be less than 2**31")
        elif not isinstance(value, (str, bytes)):
            # grpcio passes any other value that has __int__ to gRPC as a pointer.
            require(f"the option {name!r}", value, SupportsInt, "an int, a str or bytes")
            has_pointer = True
        pairs.append((name, value))
    return tuple(pairs), has_pointer


def _read_keywords(keywords: Keywords) -> dict[str, Any]:
    values = {}
    for name, value in keywords.items():
        if name in _PLAIN_KEYWORDS:
            values[name] = _PLAIN_KEYWORDS[name](name, value)
        elif name not in Keywords.__annotations__:
            raise TypeError(f"redial has no keyword {name!r}")
        elif name.startswith("on_") and value is not None:
            require(name, value, Callable, "a function")
    return values


def _read_security(
    credentials: grpc.ChannelCredentials | None, tls: Tls | None
) -> tuple[str | None, Tls | None]:
    """Returns the kind of `credentials`, and the TLS settings of the channel.

    The kind is "ssl" if redial can read the certificates inside `credentials`, and the settings
    then hold those certificates. The kind is "opaque" if redial cannot, or None if there are no
    credentials. In those two cases the settings are just `tls`.
    """
    if tls is not None:
        require("tls", tls, Tls, "a redial.Tls")
    if credentials is None:
        return None, tls
    require("credentials", credentials, grpc.ChannelCredentials, "grpc.ChannelCredentials")
    if tls is not None and tls != Tls(server_name=tls.server_name):
        raise ValueError("beside credentials, tls may give only server_name")
    read = _credentials.read_tls(credentials)
    if read is None:
        return "opaque", tls
    return "ssl", dataclasses.replace(read, server_name=tls.server_name if tls else "")
