"""The values that the functions take and give. Durations are seconds."""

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

    ca_file: str | os.PathLike[str] = ""  # the roots to trust; empty: gRPC's default roots
    cert_file: str | os.PathLike[str] = ""  # our certificate chain, for mutual TLS
    key_file: str | os.PathLike[str] = ""
    server_name: str = ""  # the name to verify; empty: the host dialled
    ca_pem: str | bytes = field(default="", repr=False)
    cert_pem: str | bytes = field(default="", repr=False)
    key_pem: str | bytes = field(default="", repr=False)


@dataclass(frozen=True)
class Keepalive:
    """Settings for HTTP/2 pings. The defaults are the fastest that a stock server allows."""

    interval: float = 300.0  # silence before a ping
    timeout: float = 20.0  # an unanswered ping breaks the connection
    while_idle: bool = False  # ping even when no call is under way


@dataclass(frozen=True)
class Event:
    """One line of the log. `level`, `type` and `cause` are the names in the manual."""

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
    cause: str | None  # None: this address works
    detail: str
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Diagnosis:
    """What is known of a connection. It holds no secret."""

    target: str
    address: str  # the address that answered; empty unless ready
    cause: str | None  # None when ready
    hint: str  # what to do about `cause`
    warning: str  # something amiss with a server that does answer
    addresses: tuple[AddressReport, ...]
    attempts: int
    elapsed: float
    stopped: str | None  # why the wait ended without a connection


@dataclass(frozen=True)
class Counters:
    """What a channel has been through since it was made."""

    attempts: int = 0
    connections: int = 0
    outages: int = 0  # connections lost, and not replaced at the first attempt
    downtime: float = 0.0  # in those outages, including the present one
    calls_waited: int = 0  # calls that have had to wait for the server
    calls_failed_waiting: int = 0  # those of them that ended while they waited
    calls_waiting: int = 0  # now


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
