"""Builds the statuses of one connection's calls from the C++ core's diagnosis. Thread-safe."""

from __future__ import annotations

import time
from typing import NamedTuple

from .._base.log import warn_once
from .._compat.real_channel import FAILED, READY
from .._types import Diagnosis, read_diagnosis
from .calls import (
    BUDGET,
    CANCELLED,
    CHANNEL_CLOSED,
    DEADLINE_EXCEEDED,
    ONE_ATTEMPT,
    UNAVAILABLE,
    Call,
    Ending,
    make_ending,
)
from .member import FirstWait
from .supervisor import Supervisor

# How gRPC's text begins for a call that it has failed for want of a connection.
_NO_CONNECTION = "failed to connect to all addresses"
# redial's C++ library diagnoses why there is no connection. Its answer is cached for this many
# seconds. Thousands of calls can end at once, and asking once for each would delay the last ones.
_REUSE_FAILURE_FOR = 0.01


class _Failure(NamedTuple):
    """A cached answer from redial's C++ library that says why there is no connection."""

    read_at: float
    # The cache key. A channel that joined a shared connection in the middle of a wait gets its own
    # answer, and this says when that channel began to wait. It is None for all other channels.
    first_wait: FirstWait | None
    message: str
    diagnosis: Diagnosis


class Endings:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._placeholder = supervisor.plan.placeholder
        self._failure: _Failure | None = None

    def forget_failure(self) -> None:
        """Drops the cached diagnosis, because redial's C++ library has sent a new report."""
        self._failure = None

    def describe(
        self, code: int, prefix: str = "", never_sent: bool = True, wait: FirstWait | None = None
    ) -> Ending:
        """Returns a status whose message is `prefix` and then the reason for having no connection.

        Several channels may share a connection, and one may be first used while the connection is
        already trying to connect. For such a channel, pass `wait`, which says when the channel
        began to wait. The message then measures the wait from that time.
        """
        now, failure = time.monotonic(), self._failure
        if not failure or now > failure.read_at + _REUSE_FAILURE_FOR or failure.first_wait != wait:
            answer = self._supervisor.ask("failure", first_wait=wait)
            diagnosis = read_diagnosis(answer["diagnosis"])
            failure = self._failure = _Failure(now, wait, answer["message"], diagnosis)
        return make_ending(code, prefix + failure.message, failure.diagnosis, never_sent)

    def describe_closed(self) -> Ending:
        return self.describe(CANCELLED, f"{CHANNEL_CLOSED} ")

    def describe_deadline(self, call: Call, never_sent: bool = True) -> Ending:
        """Returns the status of a call whose deadline passed while it waited for a connection."""
        # A call with BUDGET patience waits only because redial makes it wait. On a plain channel it
        # would have failed at once with UNAVAILABLE. Retry wrappers expect that code, so it is used
        # in place of DEADLINE_EXCEEDED.
        code = UNAVAILABLE if call.patience == BUDGET else DEADLINE_EXCEEDED
        return self.describe(
            code, "deadline passed waiting for ", never_sent, call.member.first_wait
        )

    def describe_no_server(self, call: Call, never_sent: bool = True) -> Ending:
        """Returns the status of a call that has waited for a connection as long as it may."""
        ending = self.describe(UNAVAILABLE, "", never_sent, call.member.first_wait)
        advice = call.rule.advice if call.rule else ""
        if not advice or call.patience != ONE_ATTEMPT or call.wait_for_ready is not None:
            return ending
        warn_once(f"a call has failed at once. {advice}", self._supervisor.plan.log_format)
        message = f"{ending.message} {advice}"
        return make_ending(UNAVAILABLE, message, ending.note.diagnosis, never_sent)

    def is_refusal(self, code: int, message: str) -> bool:
        """Whether the local gRPC certainly made this status itself, for want of a connection.

        Such a status contains the placeholder, the random address that redial gave gRPC to dial. No
        server can know that address.
        """
        return (
            code == UNAVAILABLE
            and message.startswith(_NO_CONNECTION)
            and self._placeholder != ""
            and self._placeholder in message
        )

    def explain(
        self, call: Call, code: int, message: str, debug: str, awaits_credentials: bool
    ) -> Ending | None:
        """Returns a failed call's status with its cause added, or None if no cause is known."""
        # gRPC had no connection for this try. But under a retry policy an earlier try may have been
        # sent, so `never_sent` is False.
        if self.is_refusal(code, message):
            return self.describe_no_server(call, never_sent=False)
        state = call.carrier().state()
        # is_refusal() above works only when redial supplies the sockets. When gRPC connects its own
        # sockets, a "failed to connect" message could also be one that a server relayed from its
        # backend. So the message is kept, and the diagnosis is only appended.
        has_failed_to_dial = state == FAILED and not self._placeholder
        if has_failed_to_dial and code == UNAVAILABLE and message.startswith(_NO_CONNECTION):
            why = self.describe_no_server(call, never_sent=False)
            return why._replace(message=f"{message} ({why.message})")
        found = self._supervisor.ask(
            "explain",
            code=code,
            message=message,
            debug=debug,
            metadata_bytes=call.metadata_size(),
            socket=call.socket,
            ready=state == READY,
            awaits_credentials=awaits_credentials,
        )
        if not found:
            return None
        diagnosis = read_diagnosis(found["diagnosis"])
        return make_ending(code, found["message"], diagnosis, False, self._name_target(debug))

    def hide_placeholder(self, code: int, message: str, debug: str) -> Ending | None:
        """Returns the status with redial's made-up address removed from its debug text.

        When redial supplies the sockets, gRPC is given a made-up address to dial. gRPC then names
        that address as the peer in the debug text of any status. This puts the user's target there
        instead. Returns None if the text does not contain the address.
        """
        shown = self._name_target(debug)
        return None if shown == debug else make_ending(code, message, None, False, shown)

    def _name_target(self, debug: str) -> str:
        if not self._placeholder:
            return debug
        target = self._supervisor.plan.target
        return debug.replace(f"ipv4:{self._placeholder}", target).replace(self._placeholder, target)
