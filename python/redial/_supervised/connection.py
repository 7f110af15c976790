"""One supervised connection. The C++ core decides when to dial, and this module routes each call.

Several of the user's channels may share a connection, and each is then a `Member` of it. Calls
travel on grpcio channels that the user never sees (`RealChannel`). While there is no connection a
call is "held": kept in Python, unsent. "The service" is the one background thread that runs every
connection (service.py).
"""

from __future__ import annotations

import contextvars
import functools
import math
import time
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from .._base import log as _log
from .._base.settings import Settings
from .._base.threads import MadeOnFirstUse, Timetable, log_error, start_thread
from .._compat.real_channel import (
    CONNECTING,
    FAILED,
    IDLE,
    READY,
    SHUTDOWN,
    OpenRealChannel,
    RealChannel,
)
from .._types import Counters, Event
from .calls import (
    CANCELLED,
    DEADLINE_EXCEEDED,
    ENDED_WHILE_WAITING,
    STREAM_REMOVED,
    UNAVAILABLE,
    Call,
    Ending,
)
from .channel_maker import ChannelMaker
from .channels import Channels
from .endings import Endings
from .events import Events
from .jobs import Job
from .member import Member
from .plan import Abilities, Plan
from .service import Service
from .supervisor import ENDED, OPEN, WAITING, Report
from .waiting import Cutoffs, WaitingCalls, is_stranded

_NO_CUTOFFS, _ALL_CUT_OFF = (0, 0), (2**63, 2**63)
_REPORT_BEFORE_START = Report()
# Set while the user's on_connect callback runs, so that the callback's own RPCs can be recognized.
# The value is the Connection, and the Job object that tracks this run of the callback.
IN_ON_CONNECT: contextvars.ContextVar[tuple[object, Job] | None] = contextvars.ContextVar(
    "in_on_connect", default=None
)

_LOOK_FOR_STRANDED_EVERY = 0.05
# For this many seconds after the server has answered a call, new calls are sent without first
# testing the connection. If it has just ended, gRPC fails them unsent, and redial makes them again.
_JUST_ANSWERED = 0.0005


class Owner(Protocol):
    """Gives a Connection access to the user's on_event and on_connect callbacks."""

    on_event: Callable[[Event], object] | None

    def run_on_connect(self, job: Job) -> None: ...


class Connection:
    """Decides whether each of the user's calls is sent now, waits for a connection, or fails.

    redial's C++ library does the connecting. This class follows that library's reports.

    Only redial's service thread may call `handle_message` and the methods defined after it. Any
    thread may call the methods defined before it.
    """

    # Runs timed tasks on a thread of its own. It is used to fail a future or stream that gRPC never
    # received. Doing so runs the user's callbacks, which must not block the service thread that all
    # connections share.
    timetable = MadeOnFirstUse(lambda: Timetable("calls"))

    def __init__(
        self,
        service: Service,
        settings: Settings,
        plan: Plan,
        open_real_channel: OpenRealChannel,
        owner: Callable[[], Owner | None],
    ) -> None:
        """Raises ValueError if gRPC cannot use the channel's arguments or credentials."""
        self.service = service
        self._maker = ChannelMaker(service, settings, plan)
        self.supervisor = self._maker.supervisor
        self.channels = Channels(service, self._maker, open_real_channel)
        if not plan.is_accepted_by_grpc and self.channels.current.state() != IDLE:
            self.channels.close()
            raise self._maker.explain_unusable_channel()
        plan.is_accepted_by_grpc = True
        self._settings, self._open_real_channel = settings, open_real_channel
        self._plain: RealChannel | None = None
        self._owner = owner
        self.endings = Endings(self.supervisor)
        self.calls = WaitingCalls(self.supervisor, self.endings)
        self._every_call_needs_rule = plan.has_retry_policy or not plan.supplies_sockets
        # If gRPC could keep a call in its queue, the connection is tested before every call.
        self._trusts_answer_for = 0 if self._every_call_needs_rule else _JUST_ANSWERED
        self._events = Events(plan, lambda: getattr(owner(), "on_event", None))
        # Each watcher is called at every change of state.
        self._watchers: set[Callable[[], object]] = set()
        self.is_closed = self.was_ready = self.has_stopped = False
        self.wake_at = math.inf
        # The connectivity state that the user's channel shows.
        self._state = IDLE
        self._jobs: dict[int, Job] = {}
        # The state of the connection, as redial's C++ library last reported it.
        self.report = _REPORT_BEFORE_START
        self.members: set[Member] = set()
        # The key under which other channels can find and share this connection. None if they may
        # not.
        self.sharing_key: Hashable | None = None
        # The last value of `report.connections` (connections made so far) that the waiting calls
        # have been updated for. If `report.connections` exceeds it while there is no connection,
        # then a connection came and went before those calls could be sent.
        self._connections_offered = 0
        self._has_been_ready = False
        self._find_stranded_at = 0.0

    def start(self) -> None:
        """Begins to connect, if not begun yet. Raises RuntimeError if no thread can be started."""
        self._leave_idle()
        if self.supervisor.number not in self.service.listeners:
            self.service.post(self._start)

    def has_started(self) -> bool:
        return self._state != IDLE

    def state_for(self, member: Member) -> int:
        """Returns the connectivity state that the user's channel `member` is to show."""
        if self.is_closed:
            return SHUTDOWN
        if not member.has_been_used:
            return IDLE
        if self._state != READY:
            return self._state
        # Confirm that the connection is still up. Reading the state of `channels.current` takes
        # grpcio's lock on that channel, which a KeyboardInterrupt can leave held for ever. A member
        # with `uses_twins` must not hang on another member's lock, so it tests the socket instead.
        if (
            self.supervisor.has_ended()
            if member.uses_twins
            else self.channels.current.state() != READY
        ):
            self.service.post(self._poll_soon)
            return CONNECTING
        return READY

    def route(self, call: Call) -> RealChannel | Ending | None:
        """Returns the real channel to send `call` on, or the status to end it with, or None.

        None means that the call is now held: it waits in Python for a connection, and its `start`
        or `end` will be called later. A held call must watch its own deadline, and call `expire`
        when the deadline passes.
        """
        if self._every_call_needs_rule and not call.rule:
            self.calls.prepare(call)
        channels = self.channels
        if real_channel := channels.open:
            now = time.monotonic()
            real_channel.calls.add(call)
            call.real_channel, call.socket, call.sent_at = real_channel, self.report.socket, now
            try:
                if now >= real_channel.answered_at + self._trusts_answer_for and self._seems_lost(
                    real_channel, call.member
                ):
                    self.service.post_quietly(channels.note_loss, real_channel)
                elif channels.open is real_channel:
                    return real_channel
            except BaseException:
                real_channel.calls.discard(call)
                raise
            real_channel.calls.discard(call)
        return self._route_without_connection(call)

    def withdraw(self, call: Call) -> None:
        """Stops holding a call that has been cancelled or interrupted."""
        self.calls.withdraw(call)
        self.service.post(self._update_soon)

    def expire(self, call: Call) -> Ending:
        """Stops holding a call whose deadline has passed, and returns the status to end it with.

        This never waits for one of redial's background threads. The call therefore ends on time
        even if those threads are busy or stuck.
        """
        self.withdraw(call)
        return self.endings.describe_deadline(call)

    def add_watcher(self, watcher: Callable[[], object]) -> None:
        self._watchers.add(watcher)
        self.supervisor.ask("watchers", any=True)

    def remove_watcher(self, watcher: Callable[[], object]) -> None:
        self._watchers.discard(watcher)
        if not self._watchers:
            self.supervisor.ask("watchers", any=False)
        if self._watchers:  # another thread may have added one meanwhile
            self.supervisor.ask("watchers", any=True)

    def _seems_lost(self, real_channel: RealChannel, member: Member) -> bool:
        """Whether the socket has ended, or `real_channel` has left READY."""
        # `member` stands for one of the user's channels, several of which may share `real_channel`.
        # state() takes a lock that a KeyboardInterrupt in any of them can leave held for ever. A
        # member with `uses_twins` must not hang on that lock, so only its socket is tested.
        has_left_ready = not member.uses_twins and real_channel.state() != READY
        return has_left_ready or self.supervisor.has_ended()

    def _route_without_connection(self, call: Call) -> RealChannel | Ending | None:
        if self.is_closed or call.member.has_left:
            return self.endings.describe_closed()
        try:
            self._leave_idle()
        except RuntimeError as error:
            _log.warn_once(f"leaving calls to grpcio, so they do not wait: {error}")
            call.is_supervised = False
            if not self._plain:
                plan = Plan(self.service.core, self._settings, Abilities())
                self._plain = ChannelMaker(self.service, self._settings, plan).make(
                    self._open_real_channel
                )
            return call.put_on(self._plain, 0)
        if not call.rule:
            self.calls.prepare(call)
        fate = self._find_shortcut(call)
        if not fate:
            self.calls.hold(call)
            if call.member.has_left:  # another thread has closed the channel meanwhile
                self.calls.end_those_of(call.member)
        self.service.post(self._note_call)
        return fate

    def _leave_idle(self) -> None:
        """Makes the user's channel show CONNECTING, and starts the service thread if need be.

        Afterwards the caller must post a task that calls `_start`, which begins the connecting.
        """
        self.service.start()
        if self._state == IDLE:
            self._state = CONNECTING

    def _find_shortcut(self, call: Call) -> RealChannel | Ending | None:
        """Handles the calls that must not wait for a connection. Returns None for any other call.

        The result is the channel to send `call` on now, or the status to fail it with.
        """
        real_channel, running = self.channels.current, IN_ON_CONNECT.get()
        # The user's on_connect callback runs on each new connection before other calls may use it.
        # So the callback's own calls cannot wait with the others.
        if running and running[0] is self and not running[1].has_returned:
            call.waits_in_grpc = False
            if running[1].is_cancelled or real_channel.state() != READY:
                return self.endings.describe(UNAVAILABLE)
            return call.put_on(real_channel, self.report.socket)
        if call.has_bad_metadata():
            return call.put_on(real_channel, self.report.socket + 1)
        if call.time_left() <= 0 and not call.sent_at:
            return self.endings.describe(
                DEADLINE_EXCEEDED, "Deadline Exceeded before the call began, for "
            )
        # Garbage collection can run a user's __del__ method on redial's service thread, and that
        # method may make an RPC. Only this thread could end the RPC's wait, so it must not wait.
        if self.service.is_current():
            return self.endings.describe(UNAVAILABLE)
        return None

    def take_back(self, call: Call) -> bool:
        """Returns whether redial should make `call` again.

        Call this when gRPC had no connection for the call, and so failed it unsent. If the result
        is True, this also reports the loss of the connection.
        """
        if call.stays_in_grpc or not call.real_channel:
            return False
        self.service.post_quietly(self.channels.note_loss, call.real_channel)
        return True

    def explain(self, call: Call, code: int, message: str, debug: str) -> Ending | None:
        """Returns the status to show for a call that has failed in gRPC, or None to keep gRPC's."""
        assert call.real_channel is not None
        call.real_channel.calls.discard(call)
        if not call.is_supervised:
            return None
        try:
            is_closed = self.is_closed or call.member.has_left
            ending = None if is_closed else self._explain(call, code, message, debug)
            return ending or self.endings.hide_placeholder(code, message, debug)
        # If explaining the failure raises, the program must still get gRPC's own status.
        except Exception:
            log_error("could not explain a failed call")
            return None

    def _explain(self, call: Call, code: int, message: str, debug: str) -> Ending | None:
        assert call.real_channel is not None
        if call.ending and ENDED_WHILE_WAITING in message:
            return call.ending
        if code == DEADLINE_EXCEEDED and call.waits_in_grpc and is_stranded(call):
            return self.endings.describe_deadline(call, never_sent=False)
        plugins = (*self._maker.plugins, *call.plugins)
        awaits_credentials = any(one.is_stuck_since(call.sent_at) for one in plugins)
        ending = self.endings.explain(call, code, message, debug, awaits_credentials)
        if not ending and code not in (CANCELLED, DEADLINE_EXCEEDED, UNAVAILABLE):
            call.real_channel.answered_at = time.monotonic()
        return ending

    def note_write(self, call: Call) -> None:
        """Records a successful write. Cancels the stream if gRPC has retried it on a new socket.

        In a retry, gRPC resends the stream's earlier messages. A message that is written meanwhile
        can be lost, although its write succeeds.
        """
        call.is_writing = False
        if call.is_supervised:
            call.first_written_on = self.supervisor.note_write(call.first_written_on)
            if call.first_written_on < 0:
                call.cancel_in_grpc(STREAM_REMOVED)

    def counters(self) -> Counters:
        return Counters(*self.supervisor.ask("counters"))

    def leave(self, member: Member) -> bool:
        """Removes one of the user's channels from this connection, and cancels its calls.

        If no other channel uses the connection, this closes it. Returns True if the closing is
        still going on in the background. `when_closed` then tells the caller of its end.
        """
        member.has_left = True
        is_last = self.service.shared.remove(self, member)
        if member.uses_twins:
            self.channels.close_twins_of(member)
        if is_last:
            return self._close()
        self.calls.end_those_of(member)
        for real_channel in (*self.channels.all(), *filter(None, [self._plain])):
            for call in real_channel.calls.copy():
                if call.member is member:
                    call.cancel_for_close()
        self._tell_watchers()
        return False

    def leave_soon(self, member: Member) -> None:
        """Like `leave`, but safe to call from a finalizer.

        `leave` may wait for another thread, such as the one that runs grpcio's callbacks. A
        finalizer can run on that very thread, where waiting would deadlock. So once the connection
        has started, `leave` is run later, on a background thread.
        """
        leave = functools.partial(self.leave, member)
        if not self.has_started():
            leave()
        elif any(
            real_channel.may_be_locked() or not real_channel.is_unused()
            for real_channel in self.channels.all()
        ):
            self.service.post(start_thread, "close", leave)
        else:
            self.service.post(leave)

    def _close(self) -> bool:
        """Closes the connection and cancels its calls.

        Returns True if the service thread still has to deliver events, end calls or cancel jobs.
        """
        calls_may_be_waiting = self.channels.open is None
        was_closed, self.is_closed, self.channels.open = self.is_closed, True, None
        has_work_left = False
        if self._state != IDLE and not was_closed:
            has_had_events = self.supervisor.close()
            has_work_left = has_had_events or calls_may_be_waiting or bool(self._jobs)
            if has_work_left:
                self.service.post(self._finish_closing)
            else:
                self.service.listeners.pop(self.supervisor.number, None)
        self._tell_watchers()
        self.channels.close()
        if self._plain:
            self._plain.close()
        return has_work_left

    def when_closed(self, task: Callable[[], object]) -> None:
        """Call this after `leave`. Runs `task` once the last events have been delivered."""
        self.service.post(self._events.after_all, task)

    def is_in_callback(self) -> bool:
        """Whether this thread delivers events, and so must not wait for their delivery."""
        return self.service.is_current() or self._events.is_delivering_here()

    def handle_message(self, what: str, message: Any) -> None:
        """Handles one message from redial's C++ library. `what` names the kind of message."""
        if what == "event":
            self._events.add(message)
        elif self.is_closed:
            return
        elif what == "report":
            self._take_report(Report._make(message))
        elif what == "wake":
            self.channels.wake(spent_mutator=message)
            self.wake_at = 0
        elif what == "dials_again":
            self.channels.note_new_dial(mutator=message)
            self._poll_soon()
        elif what == "poll_soon":
            self._poll_soon()
        elif what == "cancel":
            self._jobs.pop(message).cancel()
        else:
            self._begin_job(what, message)

    def update(self) -> None:
        """Reads the grpcio channel's state, then sends the waiting calls or fails overdue ones."""
        # Another thread may have closed the connection since this update became due.
        if self.is_closed:
            return
        is_replacing_channel = self.channels.follow()
        if not self._is_report_current():
            # redial's C++ library usually replies to a state change at once. Reading its messages
            # now saves one pass of the service thread's loop.
            self.service.take_news()
        is_connected = (
            self._is_report_current()
            and self.channels.reported_state == READY
            and not is_replacing_channel
        )
        self._publish(is_connected)
        now, review_calls_at = time.monotonic(), math.inf
        if is_connected and self.report.admission == OPEN:
            self._open_to_calls()
        else:
            self.channels.open = None
            review_calls_at = self._review_calls(now)
        self.wake_at = min(review_calls_at, self.channels.next_poll(now))

    def _take_report(self, report: Report) -> None:
        self.report, self.wake_at = report, 0
        self._has_been_ready |= report.is_ready
        self.endings.forget_failure()
        # The connection cannot take calls, so new calls must wait from now on. update() would see
        # to that too, but too late. Before update() runs, the user's on_event callback may learn of
        # the lost connection and make a call.
        if report.admission != OPEN:
            self.channels.open = None

    def _is_report_current(self) -> bool:
        """Whether `report` takes account of the grpcio channel's latest state.

        Python tells redial's C++ library of each change in that state. Each report from the library
        says how many of those changes the library had received.
        """
        return self.report.states_heard == self.channels.times_reported

    def _open_to_calls(self) -> None:
        """Starts the held calls, in their order, before any new call can go straight through."""
        self._connections_offered = self.report.connections
        self.calls.release(self._start_call)
        self.channels.current.has_had_user_calls = True
        self.channels.open = self.channels.current

    def _review_calls(self, now: float) -> float:
        """Fails the calls that have waited too long, and returns the time of the next check.

        Call this only while calls cannot be sent.
        """
        report, channels = self.report, self.channels
        cutoffs = _NO_CUTOFFS
        if self._is_report_current():
            cutoffs = (report.one_attempt_cutoff, report.budget_cutoff)
        if report.admission == ENDED:
            cutoffs = _ALL_CUT_OFF
            self.calls.end_all(functools.partial(self.endings.describe, UNAVAILABLE))
        elif report.admission == WAITING and report.connections > self._connections_offered:
            self._connections_offered = report.connections
            self.calls.note_missed_connection()
        self.calls.review(cutoffs, self._start_retries)
        if self.calls.has_stranded() or (
            channels.reported_state != READY and channels.kept_by_grpc()
        ):
            return self._find_stranded(now, cutoffs)
        if not self.calls.has_calls():
            return math.inf
        return min(channels.next_tick(now), self.calls.own_budget_ends_at)

    def _start_call(self, call: Call) -> None:
        call.start(call.put_on(self.channels.current, self.report.socket))

    def _start_retries(self, call: Call) -> None:
        """Gives a waiting call to gRPC although there is no connection.

        The call is meant to fail there. gRPC runs a call's retry policy only if gRPC itself has
        failed the call.
        """
        # The channel may be connected while calls still have to wait for the user's on_connect
        # callback or a health check. gRPC would then send the call too early. So redial fails the
        # call itself, with no retries.
        if self.channels.reported_state == READY:
            return call.end(self.endings.describe_no_server(call))
        self._start_call(call)
        self.channels.poll_soon()

    def _start(self) -> None:
        if not self.is_closed and self.supervisor.number not in self.service.listeners:
            self.service.listeners[self.supervisor.number] = self
            # Tell redial's C++ library about the waiting calls before it starts to connect. Some
            # calls are to fail after one failed attempt. If the library learnt of them only after
            # its first attempt, they would have to wait for a second.
            self.calls.number_new_calls()
            self.supervisor.start(self._events.wants_ready())
            # Another thread may have called close() before the C++ library had started, when there
            # was nothing to close. So the request is repeated.
            if self.is_closed:
                self.supervisor.close()
            self._tell_watchers()

    def _note_call(self) -> None:
        if self.is_closed:
            return self.calls.end_all(self.endings.describe_closed)
        self._start()
        self.wake_at = 0

    def _update_soon(self) -> None:
        self.wake_at = 0

    def _poll_soon(self) -> None:
        self.channels.poll_soon()
        self.wake_at = 0

    def _publish(self, is_connected: bool) -> None:
        """Updates the state that the user sees, and calls the watchers if it has changed."""
        report = self.report
        state = FAILED if report.is_failing or report.has_stopped else CONNECTING
        if report.is_ready and is_connected:
            state = READY
        news = (state, self._has_been_ready, report.has_stopped)
        if news != (self._state, self.was_ready, self.has_stopped):
            self._state, self.was_ready, self.has_stopped = news
            self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in self._watchers.copy():
            watcher()

    def _find_stranded(self, now: float, cutoffs: Cutoffs) -> float:
        """Cancels the calls in gRPC's queue that must not stay there until the next connection.

        `WaitingCalls._choose_cancellation` says which calls those are. One example is a call that
        has waited as long as it may. Returns the time at which to check again.
        """
        channels = self.channels
        if now >= self._find_stranded_at:
            self._find_stranded_at = now + _LOOK_FOR_STRANDED_EVERY
            calls, has_socket = channels.kept_by_grpc(), channels.may_have_socket()
            for call, message in self.calls.find_stranded(calls, has_socket, cutoffs):
                channels.run(call.carrier(), functools.partial(call.cancel_in_grpc, message))
        return self._find_stranded_at

    def _begin_job(self, what: str, order: dict[str, Any]) -> None:
        job = self._jobs[order["job"]] = Job(self.supervisor, order["job"])
        real_channel = self.channels.current
        if what == "probe":
            job.probe(self._maker, order)
        elif what == "on_connect":
            if owner := self._owner():
                owner.run_on_connect(job)
        else:
            job.run_cancellation = functools.partial(self.channels.run, real_channel)
            job.check_health(real_channel) if what == "check_health" else job.watch_health(
                real_channel
            )

    def _finish_closing(self) -> None:
        """Receives the last events, ends the waiting calls, and cancels the jobs."""
        if self.supervisor.number in self.service.listeners:
            self.supervisor.flush()
            # The flush has queued the connection's last events, and this receives them.
            self.service.take_news()
            self.calls.end_all(self.endings.describe_closed)
            del self.service.listeners[self.supervisor.number]
        for job in self._jobs.values():
            job.cancel()
