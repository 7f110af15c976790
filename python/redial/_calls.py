"""Which calls wait, for how long, and what they are told. Both kinds of channel share this."""

from __future__ import annotations

import heapq
import itertools
import math
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import grpc

from ._core import Link
from ._credentials import TimedPlugin
from ._inner import Inner
from ._types import Diagnosis, read_diagnosis

# How things stand for calls, as in the core. Each is too much for more kinds of call.
OPEN, FIRST_ATTEMPT, OUTAGE, GAVE_UP, ENDED = range(5)
# With which gRPC ends a call that it has queued. The caller gets the diagnosis in its place.
ENDED_WHILE_WAITING = "redial ended this call while it waited"
STREAM_REMOVED = "Stream removed by a GOAWAY or a closed connection"
OK, CANCELLED, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE = (
    grpc.StatusCode[name].value[0]
    for name in ("OK", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE")
)
# One that was on a socket which has closed ends by itself within this many looks.
_LOOKS_UNTIL_STRANDED = 2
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
    code: int, message: str, fields: dict[str, Any] | None, never_sent: bool, debug: str = ""
) -> Ending:
    note = Note(debug or message)
    note.diagnosis, note.never_sent = read_diagnosis(fields) if fields else None, never_sent
    return Ending(code, message, note)


class Call:
    """One of the user's. Each kind of channel has its own way to start it and to end it."""

    method: bytes
    deadline: float | None  # as from time.time()
    wait_for_ready: bool | None
    metadata: Sequence[tuple[Any, Any]] | None = None
    plugins: Sequence[TimedPlugin] = ()  # of its own credentials
    inner: Inner | None = None
    socket = 0  # the number of the earliest that can have carried it
    first_written_on = 0  # a socket too
    is_writing = False
    sent_at = 0.0
    is_supervised = True
    # Then gRPC queues it, if the connection breaks just as it begins.
    waits_in_grpc = True
    waits_through = OUTAGE
    looks_without_socket = 0
    ending: Ending | None = None  # that redial has chosen for it
    shown: Ending | None = None  # to the user, once that is certain

    def start(self, inner: Inner) -> None:
        """Its wait is over. It is in `inner.calls` until it has ended."""
        raise NotImplementedError

    def end(self, ending: Ending) -> None:
        """gRPC has never had it."""
        raise NotImplementedError

    def cancel_in_grpc(self, message: str) -> None:
        raise NotImplementedError

    def has_heard(self) -> bool:
        raise NotImplementedError

    def put_on(self, inner: Inner, socket: int) -> Inner:
        inner.calls.add(self)
        self.inner, self.socket, self.sent_at = inner, socket, time.monotonic()
        return inner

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


class CallList:
    """The calls of one connection that wait. Only describing and explaining are thread-safe.

    A call that finds no connection is kept here, so it is certain never to have been sent. One that
    began as the connection broke is queued in gRPC, which does not say so. It counts as stranded if
    it is still unanswered when every socket that could have carried it has closed.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._new: list[Call] = []
        self._held: dict[Call, None] = {}
        self._stranded: set[Call] = set()
        self._deadlines: list[tuple[float, int, Call]] = []
        self._order = itertools.count()
        self._admission = FIRST_ATTEMPT
        self._waited = self._failed = 0
        self._told = (0, 0, 0)

    def add(self, call: Call) -> None:
        self._new.append(call)

    def remove(self, call: Call) -> None:
        """The user has cancelled it."""
        self._failed += self._held.pop(call, True) is None
        self._count()

    def release(self, inner: Inner, socket: int) -> None:
        self._waited += len(self._new)
        calls = [*self._held, *self._new]
        self._held, self._new, self._deadlines = {}, [], []
        for call in self._stranded:
            call.looks_without_socket = 0
        self._stranded.clear()
        self._admission = OPEN
        self._count()
        for call in calls:
            call.start(call.put_on(inner, socket))

    def review(self, admission: int, is_closed: bool = False) -> float:
        """Ends those that wait no longer. Gives the seconds until the next deadline."""
        now = time.time()
        refused = [call for call in self._take_new(admission) if admission > call.waits_through]
        overdue = []
        while self._deadlines and (
            self._deadlines[0][0] <= now or self._deadlines[0][2] not in self._held
        ):
            call = heapq.heappop(self._deadlines)[2]
            if self._held.pop(call, True) is None:
                overdue.append(call)
        ended = []
        if admission != self._admission:
            ended = [call for call in self._held if admission > call.waits_through]
            for call in ended:
                del self._held[call]
        self._admission = admission
        self._failed += len(overdue) + len(ended)
        self._count()
        for call in overdue:
            call.end(self._describe_deadline(call, never_sent=True))
        if refused or ended:
            ending = self.describe_closed() if is_closed else self.describe(UNAVAILABLE)
            for call in (*ended, *refused):
                call.end(ending)
        return self._deadlines[0][0] - now if self._deadlines else math.inf

    def find_stranded(self, unanswered: list[Call], has_socket: bool) -> None:
        for call in self._stranded.difference(unanswered):
            self._stranded.remove(call)
            self._failed += 1
        for call in unanswered:
            call.looks_without_socket = 0 if has_socket else call.looks_without_socket + 1
            if call.looks_without_socket <= _LOOKS_UNTIL_STRANDED:
                continue
            if call not in self._stranded:
                self._stranded.add(call)
                self._waited += 1
                self._read_settings(call)
            if call.is_writing and call.first_written_on:
                # gRPC would mishandle this write as it sent the earlier ones again.
                call.cancel_in_grpc(STREAM_REMOVED)
            elif self._admission > call.waits_through:
                call.ending = call.ending or self.describe(UNAVAILABLE, never_sent=False)
                call.cancel_in_grpc(ENDED_WHILE_WAITING)
        self._count()

    def has_stranded(self) -> bool:
        return bool(self._stranded)

    def describe(self, code: int, prefix: str = "", never_sent: bool = True) -> Ending:
        failure = self._link.ask("failure")
        return make_ending(code, prefix + failure["message"], failure["diagnosis"], never_sent)

    def describe_closed(self) -> Ending:
        return self.describe(CANCELLED, "Channel closed! ")

    def explain(
        self, call: Call, code: int, message: str, debug: str, **facts: bool
    ) -> Ending | None:
        """For a call that has failed in gRPC. None if there is nothing to add."""
        if call.ending and ENDED_WHILE_WAITING in message:
            return call.ending
        if code == DEADLINE_EXCEEDED and call.looks_without_socket > _LOOKS_UNTIL_STRANDED:
            return self._describe_deadline(call, never_sent=False)
        size = sum(len(key) + len(value) for key, value in call.metadata or ())
        found = self._link.ask(
            "explain",
            code=code,
            message=message,
            debug=debug,
            metadata_bytes=size,
            socket=call.socket,
            **facts,
        )
        return (
            make_ending(code, found["message"], found["diagnosis"], False, debug) if found else None
        )

    def _take_new(self, admission: int) -> list[Call]:
        new, self._new = [call for call in self._new if not call.ending], []
        for call in new:
            self._read_settings(call)
            if admission > call.waits_through:
                continue
            self._held[call] = None
            self._waited += 1
            if call.deadline is not None and call.deadline < math.inf:
                heapq.heappush(self._deadlines, (call.deadline, next(self._order), call))
        return new

    def _read_settings(self, call: Call) -> None:
        asked = call.wait_for_ready
        if self._link.plan["has_service_config"]:
            config = self._link.ask("method", name=call.method.decode(errors="replace"))
            asked = config["wait_for_ready"] if asked is None else asked
            if config["timeout"] is not None:
                call.deadline = min(call.deadline or math.inf, time.time() + config["timeout"])
        if asked is None:
            call.waits_through = OUTAGE if self._link.plan["calls_wait"] else FIRST_ATTEMPT
        else:
            call.waits_through = GAVE_UP if asked else FIRST_ATTEMPT

    def _describe_deadline(self, call: Call, never_sent: bool) -> Ending:
        # On a plain channel it would have failed at once, with a code that retry wrappers know.
        code = UNAVAILABLE if call.waits_through == OUTAGE else DEADLINE_EXCEEDED
        return self.describe(code, "deadline passed waiting for ", never_sent)

    def _count(self) -> None:
        counts = (len(self._held) + len(self._stranded), self._waited, self._failed)
        if counts != self._told:
            self._told = counts
            self._link.ask("calls", waiting=counts[0], waited=counts[1], failed=counts[2])
