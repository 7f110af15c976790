"""A call of the user's as a connection sees it, and the statuses that redial can give one."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import grpc

from .._compat.credentials import TimedPlugin
from .._compat.inner import Inner
from .._types import Diagnosis
from .member import Member

# How long a call that finds no connection waits for one. These are the core's Patience.
ONE_ATTEMPT, BUDGET, OWN_DEADLINE = range(3)
# With which gRPC ends a call that it has queued. The caller gets the diagnosis in its place.
ENDED_WHILE_WAITING = "redial ended this call while it waited"
CHANNEL_CLOSED = "Channel closed!"  # grpcio's own text
STREAM_REMOVED = "Stream removed by a GOAWAY or a closed connection"
OK, CANCELLED, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE = (
    grpc.StatusCode[name].value[0]
    for name in ("OK", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE")
)
# By default gRPC starts a stream again only if it has written less than this. So no more of a
# stream's messages need be kept for the case that the new start is refused.
MOST_BYTES_KEPT = 256 << 10
# After a failed write, gRPC may start an unanswered stream again and wait for the rest for ever.
AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR = 1.0
_KEY, _VALUE = re.compile(r"[0-9a-z_.-]+"), re.compile(r"[ -~]*")


class Note(str):
    """An error's debug_error_string. No server can send one, so it marks a status as redial's."""

    diagnosis: Diagnosis | None = None
    never_sent = False

    def __copy__(self) -> Note:
        return self


class Ending(NamedTuple):
    """A status that redial has made or explained."""

    code: int
    message: str
    note: Note


def make_ending(
    code: int, message: str, diagnosis: Diagnosis | None, never_sent: bool, debug: str = ""
) -> Ending:
    note = Note(debug or message)
    note.diagnosis, note.never_sent = diagnosis, never_sent
    return Ending(code, message, note)


class Rule(NamedTuple):
    """What the settings say of the calls to one method."""

    patience: int  # of a call that does not set wait_for_ready
    may_retry: bool  # gRPC may run a retry policy for it
    timeout: float | None  # the service config's
    advice: str  # how to make it wait, if it does not only because nobody has said that it should
    warning: str  # for when it has been held for long


class Call:
    """One of the user's. Each kind of channel has its own way to start it and to end it.

    Most calls are given to gRPC only when there is a connection, and are told not to wait there.
    If that connection has just ended, gRPC refuses the call, which is then held and made again. The
    exceptions are marked `stays_in_grpc`.
    """

    method: bytes
    deadline: float | None  # as from time.time()
    wait_for_ready: bool | None
    metadata: Sequence[tuple[Any, Any]] | None = None
    plugins: Sequence[TimedPlugin] = ()  # of the credentials that were passed to this call
    member: Member  # its channel's part in the connection
    inner: Inner | None = None  # the supervised channel. The call itself may be on a twin of that
    socket = 0  # the serial number of the earliest socket that can have carried it
    sent_at = 0.0
    is_supervised = True
    ending: Ending | None = None  # that redial has chosen for it
    shown: Ending | None = None  # to the user, once that is certain

    # These are set when it first has to wait, or if it stays in gRPC.
    rule: Rule | None = None
    patience = BUDGET
    number = 0  # its sequence number among calls that have waited: see _waiting.Cutoffs
    times_numbered = 0
    warn_at = math.inf  # as from time.monotonic()

    # True if gRPC, once it has the call, keeps it through a lost connection. That is so for a call
    # with a retry policy, and where gRPC dials for itself. The fields below are only for those.
    stays_in_grpc = False
    waits_in_grpc = False  # it is sent with wait_for_ready, so redial must end its wait
    first_written_on = 0  # the serial number of the socket that took its first write, if any has
    is_writing = False
    looks_without_socket = 0

    def start(self, inner: Inner) -> None:
        """Its wait is over. It is in `inner.calls` until it has ended. This must not block."""
        raise NotImplementedError

    def end(self, ending: Ending) -> None:
        """gRPC does not have it. This must not block."""
        raise NotImplementedError

    def cancel_in_grpc(self, message: str) -> None:
        """This may block on the lock of its channel."""
        raise NotImplementedError

    def cancel_for_close(self) -> None:
        """Its channel is being closed. This may block on the lock of that channel."""
        raise NotImplementedError

    def has_heard(self) -> bool:
        raise NotImplementedError

    def cut_if_unanswered(self) -> None:
        """For a stream whose write failed a while ago."""
        if self.stays_in_grpc and not self.has_heard():
            self.cancel_in_grpc(STREAM_REMOVED)

    def put_on(self, inner: Inner, socket: int) -> Inner:
        inner.calls.add(self)
        inner.is_exposed = True
        self.inner, self.socket, self.sent_at = inner, socket, time.monotonic()
        return inner

    def carrier(self) -> Inner:
        """The real channel that it is on, or is about to be made on."""
        assert self.inner
        return self.member.carrier(self.inner)

    def real_wait_for_ready(self) -> bool | None:
        """What gRPC is to be told. A call that redial can hold must not wait in gRPC's queue."""
        assert self.inner
        if self.waits_in_grpc and self.inner.mutator:
            return True
        if self.stays_in_grpc or not self.is_supervised:
            return self.wait_for_ready
        return False if self.inner.has_service_config or self.wait_for_ready else None

    def time_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.time()

    def metadata_size(self) -> int:
        parts = (part for pair in self.metadata or () for part in pair)
        return sum(len(part) for part in parts if isinstance(part, (str, bytes)))

    def has_bad_metadata(self) -> bool:
        """grpcio refuses such a call at once, so it is not kept waiting."""
        try:
            for key, value in self.metadata or ():
                key = key.decode() if isinstance(key, bytes) else key
                if not _KEY.fullmatch(key):
                    return True
                if key.endswith("-bin"):
                    if not isinstance(value, bytes):
                        return True
                elif not _VALUE.fullmatch(value.decode() if isinstance(value, bytes) else value):
                    return True
        except (TypeError, ValueError):
            return True
        return False
