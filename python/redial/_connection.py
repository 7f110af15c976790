"""One supervised connection. The core decides when to dial, and this where each call goes."""

from __future__ import annotations

import contextvars
import math
import time
from collections.abc import Callable
from typing import Any, Protocol

from . import _log
from ._calls import (
    CANCELLED,
    DEADLINE_EXCEEDED,
    ENDED,
    FIRST_ATTEMPT,
    OPEN,
    STREAM_REMOVED,
    UNAVAILABLE,
    Call,
    CallList,
    Ending,
)
from ._channels import Channels
from ._events import Events
from ._inner import CONNECTING, FAILED, IDLE, READY, SHUTDOWN, Inner, OpenInner
from ._jobs import Job
from ._maker import Maker
from ._service import Service
from ._settings import Settings
from ._threads import Serial, start_thread
from ._types import Counters, Event

# The job of the on_connect that is running in this context, and its connection.
IN_ON_CONNECT: contextvars.ContextVar[tuple[object, Job] | None] = contextvars.ContextVar(
    "in_on_connect", default=None
)

_LOOK_FOR_STRANDED_EVERY = 0.05
# So soon after an answer, the socket is not worth a system call: it could as well break just after.
_JUST_ANSWERED = 0.0005


class Owner(Protocol):
    """What holds the user's callbacks."""

    on_event: Callable[[Event], object] | None

    def run_on_connect(self, job: Job) -> None: ...


class Connection:
    """The methods from `hear` on are for the service's thread. The others are for any."""

    def __init__(
        self,
        service: Service,
        settings: Settings,
        can_hand_off: bool,
        open_inner: OpenInner,
        owner: Callable[[], Owner | None],
    ) -> None:
        """Raises ValueError for a bad target or setting."""
        self.service = service
        self._maker = Maker(service, settings, can_hand_off)
        self.link = self._maker.link
        self.channels = Channels(service, self._maker, open_inner)
        if self.channels.current.state() != IDLE:
            self.channels.close()
            raise ValueError(
                "gRPC cannot use this channel's credentials, options or service_config"
            )
        self._open_plain: Callable[[], Inner] = lambda: Maker(service, settings, False).make(
            open_inner
        )
        self._plain: Inner | None = None
        self._owner = owner
        self.calls = CallList(self.link)
        self.completions = Serial("calls")  # of those that gRPC never had
        self._events = Events(self.link.plan, lambda: getattr(owner(), "on_event", None))
        self.watchers: set[Callable[[], object]] = set()  # each is told of each change
        self.is_closed = self.was_ready = self.has_stopped = False
        self.wake_at = math.inf
        self._state = IDLE  # as the user sees it
        self._open: Inner | None = None  # while calls may go straight on
        self._jobs: dict[int, Job] = {}
        self._report: dict[str, Any] = dict.fromkeys(("ready", "stopped", "failing", "states"), 0)
        self._report["admission"] = FIRST_ATTEMPT
        self._socket = 0  # the number of the latest
        self._has_been_ready = False
        self._find_stranded_at = 0.0

    def start(self) -> None:
        """Raises RuntimeError if there is no thread for it."""
        if self._start_quietly():
            self.service.wake()

    @property
    def state(self) -> int:
        if self.is_closed:
            return SHUTDOWN
        if self._state == READY and self.channels.current.state() != READY:
            self.service.post(self._stir)
            return CONNECTING
        return self._state

    def route(self, call: Call) -> Inner | Ending | None:
        """Where the call is to go now, or how it ends. With None, it waits and is told later."""
        if inner := self._open:
            now = time.monotonic()
            inner.calls.add(call)
            call.inner, call.socket, call.sent_at = inner, self._socket, now
            try:
                if inner.core.check_connectivity_state(False) == READY and (
                    now - inner.answered_at < _JUST_ANSWERED or not self.link.has_ended()
                ):
                    return inner
            except ValueError:  # it has been closed meanwhile
                pass
            inner.calls.discard(call)
        if self.is_closed:
            return self.calls.describe_closed()
        try:
            self._start_quietly()
        except RuntimeError as error:
            _log.warn_once(f"leaving calls to grpcio, so they do not wait: {error}")
            call.is_supervised = False
            self._plain = self._plain or self._open_plain()
            return call.put_on(self._plain, 0)
        fate = self._find_shortcut(call)
        self.service.wake() if fate else self.service.post(self._hold, call)
        return fate

    def _start_quietly(self) -> bool:
        self.service.start()
        if is_first := self._state == IDLE:
            self._state = CONNECTING
            self.service.post_quietly(self._start)
        return is_first

    def _find_shortcut(self, call: Call) -> Inner | Ending | None:
        """For a call that finds no connection open to it, and yet must not wait."""
        inner, running = self.channels.current, IN_ON_CONNECT.get()
        if running and running[0] is self and not running[1].has_returned:
            call.waits_in_grpc = False
            if running[1].is_cancelled or inner.state() != READY:
                return self.calls.describe(UNAVAILABLE)
            return call.put_on(inner, self._socket)
        if call.has_bad_metadata():
            return call.put_on(inner, self._socket + 1)
        if call.deadline is not None and call.deadline <= time.time():
            return self.calls.describe(
                DEADLINE_EXCEEDED, "Deadline Exceeded before the call began, for "
            )
        if self.service.is_current():  # a finalizer, which would be waiting for itself
            return self.calls.describe(UNAVAILABLE)
        return None

    def explain(self, call: Call, code: int, message: str, debug: str) -> Ending | None:
        """The call has failed in gRPC. Gives the status to show in place of gRPC's, if any."""
        inner = call.inner
        assert inner is not None
        inner.calls.discard(call)
        if not call.is_supervised or self.is_closed:
            return None
        plugins = (*self._maker.plugins, *call.plugins)
        is_stuck = any(one.is_stuck_since(call.sent_at) for one in plugins)
        ending = self.calls.explain(
            call, code, message, debug, ready=inner.state() == READY, awaits_credentials=is_stuck
        )
        if ending:
            self._events.are_expected = True
        elif code not in (CANCELLED, DEADLINE_EXCEEDED, UNAVAILABLE):
            inner.answered_at = time.monotonic()
        return ending

    def note_write(self, call: Call) -> None:
        """gRPC can lose a message of a stream that it starts again, so this ends such a stream."""
        call.is_writing = False
        if call.is_supervised:
            call.first_written_on = self.link.note_write(call.first_written_on)
            if call.first_written_on < 0:
                call.cancel_in_grpc(STREAM_REMOVED)

    def counters(self) -> Counters:
        return Counters(*self.link.ask("counters"))

    def close(self, on_flushed: Callable[[], object] | None = None) -> bool:
        """Cancels the calls. Gives whether events may be left. `on_flushed` then follows them."""
        was_open = self._open is not None
        was_closed, self.is_closed, self._open = self.is_closed, True, None
        is_running = self._state != IDLE and not was_closed
        has_events = is_running and (self._events.are_expected or not self.was_ready)
        if is_running:
            self.link.ask("close")
            self.service.post_quietly(self._close, on_flushed if has_events else None)
            if has_events or not was_open:  # otherwise no call waits, and a turn is due soon
                self.service.wake()
        self._tell_watchers()
        self.channels.close()
        if self._plain:
            self._plain.close()
        return has_events

    def close_soon(self) -> None:
        """For a finalizer, which may run on the very thread that closing would wait for."""
        if self._state == IDLE:
            self.close()
        elif all(inner.is_unused() for inner in (self.channels.current, *self.channels.retired)):
            self.service.post(self.close)
        else:
            self.service.post(start_thread, "close", self.close)

    def is_in_callback(self) -> bool:
        return self.service.is_current() or self._events.is_delivering_here()

    def hear(self, what: str, message: Any) -> None:
        if what == "event":
            self._events.add(message)
        elif self.is_closed:
            return
        elif what == "report":
            self._report, self._socket, self.wake_at = message, message["socket"], 0
            self._events.are_expected |= message["failing"]
            self._has_been_ready |= message["ready"]
            if message["admission"] != OPEN:  # before on_event can hear of it
                self._open = None
        elif what == "cancel":
            self._jobs.pop(message["job"]).cancel()
        elif "job" in message:
            self._begin_job(what, message)
        else:
            if what == "wake":
                self.channels.wake()
            elif what == "dials_again" and self.channels.told == READY:
                self.channels.tell(CONNECTING)
            self._stir()

    def look(self) -> None:
        if self.is_closed:  # it is in the service's list until a later turn
            return
        channels = self.channels
        is_moving = channels.follow()
        if self._report["states"] != channels.times_told:  # the core mostly answers at once
            self.service.take_news()
        report = self._report
        is_fresh = report["states"] == channels.times_told
        is_connected = is_fresh and channels.told == READY and not is_moving
        self._publish(is_connected)
        now, delay = time.monotonic(), math.inf
        if is_connected and report["admission"] == OPEN:
            self.calls.release(channels.current, self._socket)
            self._open = channels.current
        else:
            self._open = None
            has_news = is_fresh or report["admission"] == ENDED
            delay = self.calls.review(max(report["admission"] if has_news else OPEN, FIRST_ATTEMPT))
            if (channels.told != READY and channels.current.calls) or self.calls.has_stranded():
                delay = min(delay, self._find_stranded(now))
        self.wake_at = min(now + delay, channels.next_look(now, is_moving))

    def _start(self) -> None:
        if not self.is_closed and self.link.number not in self.service.listeners:
            self.service.listeners[self.link.number] = self
            self.link.ask("start", wants_ready=self._events.expect_ready())
            self._tell_watchers()

    def _hold(self, call: Call) -> None:
        if self.is_closed:
            return call.end(self.calls.describe_closed())
        self._start()
        self.calls.add(call)
        self.wake_at = 0
        if self.channels.told == READY:  # the call has found otherwise
            self._stir()

    def _stir(self) -> None:
        self.channels.stir()
        self.wake_at = 0

    def _publish(self, is_connected: bool) -> None:
        report = self._report
        state = FAILED if report["failing"] or report["stopped"] else CONNECTING
        if report["ready"] and is_connected:
            state = READY
        news = (state, self._has_been_ready, bool(report["stopped"]))
        if news != (self._state, self.was_ready, self.has_stopped):
            self._state, self.was_ready, self.has_stopped = news
            self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in self.watchers.copy():
            watcher()

    def _find_stranded(self, now: float) -> float:
        """Gives the time until it is to look again."""
        if now >= self._find_stranded_at:
            self._find_stranded_at = now + _LOOK_FOR_STRANDED_EVERY
            self.calls.find_stranded(self.channels.unanswered(), self.channels.may_have_socket())
        return self._find_stranded_at - now

    def _begin_job(self, what: str, order: dict[str, Any]) -> None:
        job = self._jobs[order["job"]] = Job(self.link, order["job"])
        if what == "probe":
            job.probe(self._maker, order)
        elif what == "check_health":
            job.check_health(self.channels.current)
        elif what == "follow_health":
            job.follow_health(self.channels.current)
        elif owner := self._owner():
            owner.run_on_connect(job)

    def _close(self, on_flushed: Callable[[], object] | None) -> None:
        if self.link.number in self.service.listeners:
            self.link.ask("close")
            self.link.ask("flush", blocks=True)
            self.service.take_news()  # for its last events
            self.calls.review(ENDED, is_closed=True)
            del self.service.listeners[self.link.number]
        for job in self._jobs.values():
            job.cancel()
        if on_flushed:
            self._events.after_all(on_flushed)
