"""The record that a connection keeps of each user's call, and the statuses that redial makes.

A call is "held" while redial keeps it in Python, unsent, until there is a connection.
"""

from __future__ import annotations

import math
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import grpc

from .._compat.credentials import TimedPlugin
from .._compat.real_channel import RealChannel
from .._types import Diagnosis
from .member import Member

if TYPE_CHECKING:
    from .plan import Rule

# How long a call that finds no connection waits for one: until one attempt has failed, until
# `timeout` or `outage_timeout` runs out, or until the call's own deadline. The values match the C++
# enum Patience.
ONE_ATTEMPT, BUDGET, OWN_DEADLINE = range(3)
# The text with which redial cancels a call that is waiting in gRPC's queue. The caller gets the
# diagnosis in place of this text.
ENDED_WHILE_WAITING = "redial ended this call while it waited"
# grpcio uses this same text for the calls that it cancels when a channel is closed.
CHANNEL_CLOSED = "Channel closed!"
STREAM_REMOVED = "Stream removed by a GOAWAY or a closed connection"
OK, CANCELLED, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE = (
    grpc.StatusCode[name].value[0]
    for name in ("OK", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE")
)
# redial keeps a copy of a stream's messages, to resend them if gRPC fails the stream as unsent. It
# keeps at most this many bytes, the default size of gRPC's retry buffer. Beyond that size gRPC
# commits the stream to its current connection, so the stream can no longer fail as unsent.
MOST_BYTES_KEPT = 256 << 10
# After a failed write, the program writes no more on that stream. But if the server has sent no
# response yet, gRPC may retry the stream, and then wait for ever for the rest of its messages. So
# redial cancels such a stream if it has no status this many seconds after the failed write.
AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR = 1.0
_KEY, _VALUE = re.compile(r"[0-9a-z_.-]+"), re.compile(r"[ -~]*")


class Note(str):
    """An error's debug_error_string, with redial's findings attached.

    Text from a server is always a plain str. So if an error's debug string is a Note, the status is
    certain to have come from redial.
    """

    diagnosis: Diagnosis | None = None
    never_sent = False

    def __copy__(self) -> Note:
        return self


class Ending(NamedTuple):
    """A call's final status, written by redial or adapted from gRPC's (say, to add a cause)."""

    code: int
    message: str
    note: Note


def make_ending(
    code: int, message: str, diagnosis: Diagnosis | None, never_sent: bool, debug: str = ""
) -> Ending:
    note = Note(debug or message)
    note.diagnosis, note.never_sent = diagnosis, never_sent
    return Ending(code, message, note)


class Call:
    """One call made by the user. Subclasses start and end it, for blocking or asyncio channels.

    Most calls are given to gRPC only when there is a connection, with wait_for_ready off. If that
    connection has just ended, gRPC fails the call unsent. redial then holds the call (keeps it in
    Python until there is a connection) and makes it again. Calls that are not treated this way have
    `stays_in_grpc` set.
    """

    method: bytes
    # The deadline is on the clock of time.time().
    deadline: float | None
    wait_for_ready: bool | None
    metadata: Sequence[tuple[Any, Any]] | None = None
    # The metadata plugins of the credentials that were passed to this call.
    plugins: Sequence[TimedPlugin] = ()
    # Several of the user's channels may share one connection. This identifies the channel on which
    # the user made the call.
    member: Member
    # The internal grpcio channel that was chosen for this call. `real_channel.calls` includes the
    # call. See `carrier` for the one case in which another channel does the sending.
    real_channel: RealChannel | None = None
    # Sockets are numbered in order. This is the earliest one that can have carried the call.
    socket = 0
    sent_at = 0.0
    is_supervised = True
    # The status with which redial has chosen to end the call. The user may never see this status,
    # because a call that gRPC already has can finish before redial's cancellation arrives.
    ending: Ending | None = None
    # The status that the user sees, if redial wrote it or adapted gRPC's (say, to add a cause).
    # Unlike `ending`, this is set only once the outcome is certain.
    shown: Ending | None = None

    # The fields from `rule` to `warn_at` are set when the call first has to wait for a connection,
    # or when `stays_in_grpc` is set.
    rule: Rule | None = None
    patience = BUDGET
    # Calls are numbered in the order in which they begin to wait. redial's C++ library ends waits
    # by naming a number, as in "fail the calls up to 7".
    number = 0
    # A call gets a new number if a connection comes and goes while the call is still waiting.
    times_numbered = 0
    # When to warn that the call is still waiting, on the clock of time.monotonic().
    warn_at = math.inf

    # True if gRPC queues this call for the next connection when the current one is lost, instead of
    # failing it. gRPC does so for a call with a retry policy, and when it connects its own sockets
    # instead of getting them from redial. The fields below apply only to such calls.
    stays_in_grpc = False
    # True if the call is sent with wait_for_ready, so that redial must cancel it to end its wait.
    waits_in_grpc = False
    # The serial number of the socket that carried the stream's first write, or 0 before that write.
    first_written_on = 0
    is_writing = False
    # How many checks in a row have found the call unanswered with no socket open.
    looks_without_socket = 0

    def start(self, real_channel: RealChannel) -> None:
        """Sends this call, which was waiting for a connection, on `real_channel`. Must not block.

        The call stays in `real_channel.calls` until it has ended.
        """
        raise NotImplementedError

    def end(self, ending: Ending) -> None:
        """Ends this call, which is still waiting in Python, with `ending`. Must not block."""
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
        """Cancels this stream if gRPC might retry it and the server has sent no response.

        This runs a while after a write has failed. The program writes no more after such a failure,
        so a retry on the next connection would wait for ever for the rest of the messages.
        """
        if self.stays_in_grpc and not self.has_heard():
            self.cancel_in_grpc(STREAM_REMOVED)

    def put_on(self, real_channel: RealChannel, socket: int) -> RealChannel:
        """Records that this call is about to be sent on `real_channel`, and returns that."""
        real_channel.calls.add(self)
        real_channel.has_had_user_calls = True
        self.real_channel, self.socket, self.sent_at = real_channel, socket, time.monotonic()
        return real_channel

    def carrier(self) -> RealChannel:
        """Returns the grpcio channel that sends this call.

        That is usually `real_channel`. But a user's channel that has joined another's connection
        may have its own duplicate of `real_channel`, on the same socket. The result is then the
        duplicate.
        """
        assert self.real_channel
        return self.member.carrier(self.real_channel)

    def real_wait_for_ready(self) -> bool | None:
        """Returns the wait_for_ready to give to gRPC, which may differ from the user's.

        If redial can keep the call waiting in Python, the call must not wait in gRPC's queue.
        """
        assert self.real_channel
        if self.waits_in_grpc and self.real_channel.mutator:
            return True
        if self.stays_in_grpc or not self.is_supervised:
            return self.wait_for_ready
        return False if self.real_channel.has_service_config or self.wait_for_ready else None

    def time_left(self) -> float:
        return math.inf if self.deadline is None else self.deadline - time.time()

    def metadata_size(self) -> int:
        parts = (part for pair in self.metadata or () for part in pair)
        return sum(len(part) for part in parts if isinstance(part, (str, bytes)))

    def has_bad_metadata(self) -> bool:
        """Whether the metadata is malformed.

        grpcio rejects such a call at once, so the call must not wait for a connection first.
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
