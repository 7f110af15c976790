"""The record that a connection keeps of each user's call, and the statuses that redial makes.

An `Inner` wraps a real grpcio channel that carries calls. A call is "held" while redial keeps it in
Python, unsent, until there is a connection.
"""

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

# How long a call that finds no connection waits for one: until one attempt has failed, until
# `timeout` or `outage_timeout` runs out, or until the call's own deadline. The values match the C++
# enum Patience.
ONE_ATTEMPT, BUDGET, OWN_DEADLINE = range(3)
# The text with which redial cancels a call that is waiting in gRPC's queue. The caller gets the
# diagnosis in place of this text.
ENDED_WHILE_WAITING = "redial ended this call while it waited"
CHANNEL_CLOSED = "Channel closed!"  # grpcio's own text
STREAM_REMOVED = "Stream removed by a GOAWAY or a closed connection"
OK, CANCELLED, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE = (
    grpc.StatusCode[name].value[0]
    for name in ("OK", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE")
)
# By default gRPC restarts a stream only if the stream has written fewer bytes than this. redial
# keeps a stream's messages in case such a restart fails for want of a connection, so it need keep
# no more than this either.
MOST_BYTES_KEPT = 256 << 10
# After a failed write, gRPC may restart an unanswered stream and then wait for ever for the
# remaining messages. So such a stream is cancelled if it has no status after this many seconds.
AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR = 1.0
_KEY, _VALUE = re.compile(r"[0-9a-z_.-]+"), re.compile(r"[ -~]*")


class Note(str):
    """An error's debug_error_string, with redial's findings attached.

    A server cannot send an instance of this subclass, so it marks a status as redial's.
    """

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
    """One call made by the user. Subclasses start and end it, for blocking or asyncio channels.

    Most calls are given to gRPC only when there is a connection, with wait_for_ready off. If that
    connection has just ended, gRPC fails the call unsent, and redial holds it and makes it again.
    The exceptions are marked `stays_in_grpc`.
    """

    method: bytes
    deadline: float | None  # as from time.time()
    wait_for_ready: bool | None
    metadata: Sequence[tuple[Any, Any]] | None = None
    plugins: Sequence[TimedPlugin] = ()  # of the credentials that were passed to this call
    # Represents the user's channel within the connection, which several channels may share.
    member: Member
    # The real channel that the call was routed to. The call itself may be made on a second real
    # channel that shares this one's socket: see `carrier`.
    inner: Inner | None = None
    socket = 0  # the serial number of the earliest socket that can have carried it
    sent_at = 0.0
    is_supervised = True
    ending: Ending | None = None  # the status that redial has chosen to end the call with
    shown: Ending | None = None  # redial's status, once the user is certain to see it

    # The next five fields are set when the call first has to wait, or if it stays in gRPC.
    rule: Rule | None = None
    patience = BUDGET
    number = 0  # its sequence number among calls that have waited: see Cutoffs in waiting.py
    times_numbered = 0
    warn_at = math.inf  # as from time.monotonic()

    # True if gRPC, once it has the call, keeps it through a lost connection. That is so for a call
    # with a retry policy, and where gRPC dials for itself. The fields below are only for those.
    stays_in_grpc = False
    waits_in_grpc = False  # if so, it is sent with wait_for_ready, and redial must end its wait
    first_written_on = 0  # the serial number of the socket that took its first write, if any has
    is_writing = False
    # How many checks in a row have found the call unanswered with no socket open.
    looks_without_socket = 0

    def start(self, inner: Inner) -> None:
        """Sends this held call on `inner`. Must not block.

        The call stays in `inner.calls` until it has ended.
        """
        raise NotImplementedError

    def end(self, ending: Ending) -> None:
        """Ends this call, which gRPC does not have, with the status `ending`. Must not block."""
        raise NotImplementedError

    def cancel_in_grpc(self, message: str) -> None:
        """Cancels the real call with UNAVAILABLE and `message`. May block on the channel's lock."""
        raise NotImplementedError

    def cancel_for_close(self) -> None:
        """Cancels this call because its channel is closing. May block on the channel's lock."""
        raise NotImplementedError

    def has_heard(self) -> bool:
        """Whether gRPC has delivered the initial metadata of the response."""
        raise NotImplementedError

    def cut_if_unanswered(self) -> None:
        """Cancels a stream that gRPC keeps and no server has answered.

        Runs after a failed write.
        """
        if self.stays_in_grpc and not self.has_heard():
            self.cancel_in_grpc(STREAM_REMOVED)

    def put_on(self, inner: Inner, socket: int) -> Inner:
        """Records that this call is about to be sent on `inner`, and returns `inner`."""
        inner.calls.add(self)
        inner.is_exposed = True
        self.inner, self.socket, self.sent_at = inner, socket, time.monotonic()
        return inner

    def carrier(self) -> Inner:
        """Returns the real channel that this call is on, or is about to be made on."""
        assert self.inner
        return self.member.carrier(self.inner)

    def real_wait_for_ready(self) -> bool | None:
        """Returns the wait_for_ready to give to gRPC, which may differ from the user's.

        A call that redial can hold must not wait in gRPC's queue.
        """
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
        """Whether the metadata is malformed.

        grpcio refuses such a call at once, so it is not held.
        """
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
