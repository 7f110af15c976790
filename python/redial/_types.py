"""The types that redial's public functions accept and return. Durations are in seconds."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Backoff:
    """Delay n between attempts is min(max, initial * multiplier**n) * (1 - jitter * U[0,1))."""

    initial: float = 0.1
    multiplier: float = 2.0
    max: float = 2.0
    jitter: float = 0.5


@dataclass(frozen=True)
class Tls:
    """TLS settings. The files may be renewed while a channel is open.

    Each `_pem` field gives the contents directly, in place of the matching `_file`.
    """

    # The root certificates to trust. If empty, gRPC's default roots are used.
    ca_file: str | os.PathLike[str] = ""
    # The client's certificate chain, for mutual TLS.
    cert_file: str | os.PathLike[str] = ""
    key_file: str | os.PathLike[str] = ""
    # The name to verify in the server's certificate. If empty, the target's host is used.
    server_name: str = ""
    ca_pem: str | bytes = field(default="", repr=False)
    cert_pem: str | bytes = field(default="", repr=False)
    key_pem: str | bytes = field(default="", repr=False)


@dataclass(frozen=True)
class Keepalive:
    """Settings for HTTP/2 pings. The defaults are the fastest that a stock server allows."""

    # A ping is sent after this many seconds of silence.
    interval: float = 300.0
    # The connection is closed if a ping is not answered within this many seconds.
    timeout: float = 20.0
    # Whether to ping even when no call is under way.
    while_idle: bool = False


@dataclass(frozen=True)
class Event:
    """One line of the log.

    `level` is "debug", "info", "warning" or "error". `type` says what happened, such as
    "attempt_failed", and docs/logging.md lists its values. `cause` says why, such as "refused", and
    docs/troubleshooting.md lists its values.
    """

    time: float  # as from time.time()
    level: str
    type: str
    target: str
    address: str
    cause: str | None
    hint: str
    warning: str
    attempt: int
    repeats: int
    connections: int
    delay: float | None
    elapsed: float


@dataclass(frozen=True)
class Step:
    """One thing that was tried on an address."""

    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class AddressReport:
    address: str
    # Why this address fails, or None if it works.
    cause: str | None
    detail: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Diagnosis:
    """What is known of a connection. It contains no passwords or tokens, so it is safe to log."""

    target: str
    # The address that answered. It is empty unless the connection is ready.
    address: str
    # Why there is no connection, or None if the connection is ready.
    cause: str | None
    hint: str  # what to do about `cause`
    # Describes a problem with a server that does answer.
    warning: str
    addresses: tuple[AddressReport, ...]
    attempts: int
    elapsed: float
    stopped: str | None  # why the wait ended without a connection


@dataclass(frozen=True)
class Counters:
    """What a channel has been through since it was made."""

    attempts: int = 0
    connections: int = 0
    # How many times a connection was lost and the first attempt to reconnect failed.
    outages: int = 0
    # The total seconds spent in outages, including one that is still going on.
    downtime: float = 0.0
    # How many calls have had to wait for the server.
    calls_waited: int = 0
    # How many of `calls_waited` ended while they were still waiting.
    calls_failed_waiting: int = 0
    # How many calls are waiting now.
    calls_waiting: int = 0


class ConnectError(ConnectionError):
    """The wait for a server ended without a connection.

    After a wait for several targets, `diagnoses` has an entry for each missing target, and the
    other fields describe the first of them.
    """

    def __init__(self, message: str, diagnosis: Diagnosis, *others: Diagnosis) -> None:
        super().__init__(message)
        self.diagnosis = diagnosis
        self.diagnoses = (diagnosis, *others)
        self.cause = diagnosis.cause
        self.hint = diagnosis.hint

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), *self.diagnoses)


def read_event(time: float, fields: dict[str, Any]) -> Event:
    """Builds an Event from a parsed line of the JSON log."""
    texts: dict[str, Any] = {
        name: fields[name] or "" for name in ("target", "address", "hint", "warning")
    }
    rest = ("level", "cause", "attempt", "repeats", "connections", "delay", "elapsed")
    return Event(time=time, type=fields["event"], **texts, **{name: fields[name] for name in rest})


def read_diagnosis(fields: dict[str, Any]) -> Diagnosis:
    """Builds a Diagnosis from its JSON form, which is the one that the redial command prints."""
    return Diagnosis(
        target=fields["target"],
        address=fields["address"] or "",
        cause=fields["cause"],
        hint=fields["hint"] or "",
        warning=fields["warning"] or "",
        addresses=tuple(map(_read_address, fields["addresses"])),
        attempts=fields["attempts"],
        elapsed=fields["elapsed_ms"] / 1000,
        stopped=fields["stopped"],
    )


def _read_address(fields: dict[str, Any]) -> AddressReport:
    steps = tuple(Step(step["step"], step["ok"], step["detail"]) for step in fields["steps"])
    return AddressReport(fields["address"], fields["cause"], fields["detail"], steps)
