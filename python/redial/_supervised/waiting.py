"""Keeps the calls that are waiting for one connection, and decides when each must stop waiting.

A call's "patience" says how long it waits: for one attempt, for the "budget" (`timeout` or
`outage_timeout`), or until its own deadline. "The service" is redial's background thread
(service.py).
"""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Callable, Sequence

from .._base.log import warn_once
from .._base.threads import is_exiting
from .calls import (
    BUDGET,
    ENDED_WHILE_WAITING,
    ONE_ATTEMPT,
    OWN_DEADLINE,
    STREAM_REMOVED,
    UNAVAILABLE,
    Call,
    Ending,
)
from .endings import Endings
from .member import Member
from .plan import Rule
from .supervisor import Supervisor

# Calls that wait for a connection are numbered in order. redial's C++ library ends their waits by
# sending two numbers, the cutoffs. A call must fail if its number is at or below its cutoff. The
# first cutoff is for calls that wait for only one connection attempt (ONE_ATTEMPT). The second is
# for calls that wait until `timeout` or `outage_timeout` runs out (BUDGET).
Cutoffs = Sequence[int]

# If a connection comes and goes before a waiting call can be sent, the call gets a new sequence
# number. redial's C++ library treats a new number as a new call, and may dial again for it. With a
# flapping server that could go on for ever, so a call gets at most this many numbers. After that, a
# ONE_ATTEMPT call fails, and any other call goes on waiting under its last number.
_MOST_NUMBERS = 10
# While there is no connection, find_stranded() checks periodically for unanswered calls. A call
# that was sent on a socket fails within this many checks after the socket closes. So a call that
# lasts longer is taken to be queued in gRPC, waiting for the next connection.
_LOOKS_UNTIL_STRANDED = 2
_MOST_RULES_KEPT = 1000
_LOOK_FOR_WARNINGS_EVERY = 0.2
_CHECK_BUDGETS_AT_MOST_EVERY = 0.02


def is_stranded(call: Call) -> bool:
    return call.looks_without_socket > _LOOKS_UNTIL_STRANDED


class WaitingCalls:
    """The calls that are waiting for redial to connect to one target.

    Most are "held": they wait in Python, and gRPC has not seen them. The thread that removes a call
    from `_held` is the one that sends or ends it.

    The rest are "stranded": they wait in gRPC's own queue. This happens to some calls, such as
    those with a retry policy, that were given to gRPC just as the connection ended. gRPC does not
    say which calls it has queued, so redial looks for calls still unanswered with no socket open.

    Any thread may call `prepare`, `hold`, `withdraw` and `end_those_of`. Only redial's service
    thread may call the other methods.
    """

    def __init__(self, supervisor: Supervisor, endings: Endings) -> None:
        self._supervisor = supervisor
        self._endings = endings
        # One dict for each value of `Call.patience`. Each serves as an ordered set, oldest first.
        self._held: tuple[dict[Call, bool], ...] = ({}, {}, {})
        self._unnumbered: collections.deque[Call] = collections.deque()
        self._stranded: set[Call] = set()
        self._latest_number = 0
        self._look_for_warnings_at = 0.0
        self._reported_waiting = 0
        # A channel that joins a shared connection in the middle of a wait gets its own time limit
        # for connecting. This is the earliest time at which such a limit ends for a waiting call.
        self.own_budget_ends_at = math.inf

    def prepare(self, call: Call) -> None:
        """Sets how long `call` may wait for a connection, and whether gRPC may queue the call."""
        plan = self._supervisor.plan
        rule = call.rule = plan.rules.get(call.method) or self._read_rule(call.method)
        if call.wait_for_ready is not None:
            call.patience = OWN_DEADLINE if call.wait_for_ready else ONE_ATTEMPT
        elif rule.patience == BUDGET and call.member.has_spent_own_budget():
            call.patience = ONE_ATTEMPT
        else:
            call.patience = rule.patience
        call.stays_in_grpc = rule.may_retry or not (plan.supplies_sockets or plan.is_single_use)
        call.waits_in_grpc = call.stays_in_grpc and not _is_left_to_retry_policy(call)
        if rule.timeout is not None and rule.timeout < call.time_left():
            call.deadline = time.time() + rule.timeout

    def hold(self, call: Call) -> None:
        call.warn_at = time.monotonic() + self._supervisor.plan.warn_of_held_call_after
        self._held[call.patience][call] = True
        self._unnumbered.append(call)

    def withdraw(self, call: Call) -> None:
        """Stops holding a call that has been cancelled, or whose deadline has passed."""
        if self._take(call):
            self._tell_core(failed=1)

    def number_new_calls(self, cutoffs: Cutoffs = (0, 0)) -> None:
        """Numbers the calls that have begun to wait, and reports them to redial's C++ library.

        The library ends waits by sending `cutoffs`, which mean "fail the calls up to this number".
        """
        if not self._unnumbered:
            return
        waited = 0
        for _ in range(len(self._unnumbered)):
            call = self._unnumbered.popleft()
            if call.times_numbered == 0:
                call.number = self._latest_number + 1
                # A cutoff can cover future calls too, so that they fail at once during a backoff.
                # Such a call does not count as waiting. The next `review()` fails it.
                if _has_waited_enough(call, cutoffs):
                    continue
                waited += 1
                self._note_own_budget(call)
            self._give_number(call)
        self._tell_core(waited=waited)

    def note_missed_connection(self) -> None:
        """Makes the waiting calls wait for another connection attempt.

        Call this when a connection came and went too quickly for the calls to be sent. The calls
        are queued to get new sequence numbers. redial's C++ library knows waiting calls only by
        their numbers, so it then treats them as calls that have just begun to wait.
        """
        for held in self._held:
            self._unnumbered.extend(call for call in list(held) if call.times_numbered > 0)

    def release(self, start: Callable[[Call], object]) -> None:
        """Passes every held call to `start`, because there is now a connection."""
        waited = 0
        for _ in range(len(self._unnumbered)):
            waited += self._unnumbered.popleft().times_numbered == 0
        for call in self._stranded:
            call.looks_without_socket = 0
        self._stranded.clear()
        self.own_budget_ends_at = math.inf
        calls = [call for held in self._held for call in list(held) if held.pop(call, False)]
        if waited or self._reported_waiting:
            self._tell_core(waited=waited)
        for call in calls:
            start(call)

    def end_all(self, describe: Callable[[], Ending]) -> None:
        self._unnumbered.clear()
        if any(self._held):
            self._end([call for held in self._held for call in list(held)], lambda _: describe())

    def end_those_of(self, member: Member) -> None:
        """Ends the held calls of `member`, whose channel has been closed.

        Any thread may call this.
        """
        if calls := [call for held in self._held for call in list(held) if call.member is member]:
            self._end(calls, lambda _: self._endings.describe_closed())

    def review(self, cutoffs: Cutoffs, start: Callable[[Call], object]) -> None:
        """Fails the held calls whose wait is over. Call this only while there is no connection.

        A call's wait is over when `call.number <= cutoffs[call.patience]`. The exception is a call
        whose channel joined a shared connection late, and so has its own time limit.

        gRPC runs a retry policy only if gRPC itself fails the call. So a ONE_ATTEMPT call with a
        retry policy is not failed here. It is passed to `start`, which gives it to gRPC to fail.
        """
        self.number_new_calls(cutoffs)
        if self._held[BUDGET] and is_exiting():
            self._stop_waiting_for_budget()
        due = [
            call
            for patience, cutoff in enumerate(cutoffs)
            for call in (list(self._held[patience]) if cutoff else ())
            if call.number > 0 and _has_waited_enough(call, cutoffs)
        ]
        if time.monotonic() >= self.own_budget_ends_at:
            due += self._find_spent_own_budgets()
        for call in filter(_is_left_to_retry_policy, due):
            if self._take(call):
                start(call)
        if due:
            self._end(due, self._endings.describe_no_server)
        if time.monotonic() >= self._look_for_warnings_at:
            self._warn_of_held_calls()

    def has_calls(self) -> bool:
        return any(self._held) or bool(self._stranded)

    def has_stranded(self) -> bool:
        return bool(self._stranded)

    def find_stranded(
        self, unanswered: list[Call], has_socket: bool, cutoffs: Cutoffs
    ) -> list[tuple[Call, str]]:
        """Finds the `unanswered` calls that are "stranded": queued in gRPC with no socket open.

        Returns a (call, status message) pair for each stranded call that must now be cancelled.
        """
        ended = self._stranded.difference(unanswered)
        self._stranded -= ended
        waited = 0
        cancellations = []
        for call in unanswered:
            call.looks_without_socket = 0 if has_socket else call.looks_without_socket + 1
            if not is_stranded(call):
                continue
            if call.waits_in_grpc and call not in self._stranded:
                self._stranded.add(call)
                waited += call.times_numbered == 0
                self._give_number(call)
            if message := self._choose_cancellation(call, cutoffs):
                cancellations.append((call, message))
        self._tell_core(waited=waited, failed=len(ended))
        return cancellations

    def _choose_cancellation(self, call: Call, cutoffs: Cutoffs) -> str | None:
        assert call.rule
        if call.is_writing and call.first_written_on:
            # On the next connection gRPC would resend the stream's earlier messages, and could lose
            # the one that is being written now. So the stream is cancelled.
            return STREAM_REMOVED
        if not call.waits_in_grpc:
            return None
        if call.patience == BUDGET and is_exiting():
            call.patience = ONE_ATTEMPT
        # gRPC would send a queued call as soon as it had a connection, before the user's on_connect
        # callback had finished.
        would_overtake_on_connect = (
            self._supervisor.plan.calls_need_ready and not call.rule.may_retry
        )
        if not would_overtake_on_connect and not _has_waited_enough(call, cutoffs):
            return None
        call.ending = call.ending or self._endings.describe(UNAVAILABLE, never_sent=False)
        return ENDED_WHILE_WAITING

    def _read_rule(self, method: bytes) -> Rule:
        rules = self._supervisor.plan.rules
        if len(rules) >= _MOST_RULES_KEPT:
            rules.clear()
        rule = rules[method] = Rule(
            **self._supervisor.ask("method", name=method.decode(errors="replace"))
        )
        return rule

    def _take(self, call: Call) -> bool:
        return any(held.pop(call, False) for held in self._held)

    def _give_number(self, call: Call) -> None:
        call.times_numbered += 1
        if call.times_numbered <= _MOST_NUMBERS:
            self._latest_number += 1
            call.number = self._latest_number
        elif call.patience == ONE_ATTEMPT:
            self._end([call], self._endings.describe_no_server)

    def _end(self, calls: list[Call], describe: Callable[[Call], Ending]) -> None:
        taken = [call for call in calls if self._take(call)]
        self._tell_core(failed=sum(call.times_numbered > 0 for call in taken))
        for call in taken:
            call.end(describe(call))

    def _stop_waiting_for_budget(self) -> None:
        for call in list(self._held[BUDGET]):
            if self._take(call):
                call.patience = ONE_ATTEMPT
                call.waits_in_grpc &= not _is_left_to_retry_policy(call)
                self.hold(call)
        self.number_new_calls()

    def _note_own_budget(self, call: Call) -> None:
        if call.patience == BUDGET and (end := call.member.own_budget_end()) is not None:
            self.own_budget_ends_at = min(self.own_budget_ends_at, end)

    def _find_spent_own_budgets(self) -> list[Call]:
        self.own_budget_ends_at, spent = math.inf, []
        for call in list(self._held[BUDGET]):
            if call.member.has_spent_own_budget():
                spent.append(call)
            else:
                self._note_own_budget(call)
        soonest = time.monotonic() + _CHECK_BUDGETS_AT_MOST_EVERY
        self.own_budget_ends_at = max(self.own_budget_ends_at, soonest)
        return spent

    def _warn_of_held_calls(self) -> None:
        now = time.monotonic()
        self._look_for_warnings_at = now + _LOOK_FOR_WARNINGS_EVERY
        for call in list(self._held[BUDGET]):
            if call.warn_at <= now and call.rule:
                warn_once(call.rule.warning, self._supervisor.plan.log_format)
                call.warn_at = math.inf

    def _tell_core(self, waited: int = 0, failed: int = 0) -> None:
        stranded = self._stranded.copy()
        has_impatient = bool(self._held[ONE_ATTEMPT])
        for call in stranded:
            has_impatient |= call.patience == ONE_ATTEMPT
        waiting = self._reported_waiting = sum(map(len, self._held)) + len(stranded)
        self._supervisor.note_calls(waiting, has_impatient, self._latest_number, waited, failed)


def _has_waited_enough(call: Call, cutoffs: Cutoffs) -> bool:
    if call.patience == BUDGET and call.member.own_budget_end() is not None:
        return call.member.has_spent_own_budget()
    return call.patience != OWN_DEADLINE and call.number <= cutoffs[call.patience]


def _is_left_to_retry_policy(call: Call) -> bool:
    """Whether the call is to be given to gRPC to fail, so that gRPC runs its retry policy.

    gRPC retries a call that found no connection only if gRPC itself has failed the call.
    """
    return call.rule is not None and call.rule.may_retry and call.patience == ONE_ATTEMPT
