"""The one background thread that receives the C++ core's messages and polls grpcio's channels.

The core's queued messages are called "news". One pass of the thread's loop is a "turn".

Everything that changes a connection runs on this thread, so none of it needs a lock. Other threads
post tasks, which is safe even in a finalizer or a signal handler. Under gevent the thread is a
greenlet.

The thread serves every connection, so it must never wait for anything that belongs to one of them.
"""

from __future__ import annotations

import collections
import contextlib
import math
import operator
import os
import select
import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol

from .._base.threads import TaskThread, run_logging_errors, start_thread
from .core import Core
from .sharing import SharedConnections

if TYPE_CHECKING:
    from .._compat.real_channel import RealChannel
    from .plan import Abilities, Plan

_ONE = (1).to_bytes(8, sys.byteorder)
_WAKE_AT = operator.attrgetter("wake_at")
_LONGEST_TURN = 1.0
# poll() raises for a timeout of many days, so the thread sleeps at most this many seconds.
_LONGEST_SLEEP = 3600.0
_CHECK_TASKS_EVERY = 0.001
_UPDATE_AGAIN_AFTER_ERROR = 1.0


class Listener(Protocol):
    """An object that redial's background thread passes messages to, and updates when due.

    It is either a Connection, or a Check, which is one run of `redial.check`.
    """

    # When `update` should next be called, on the clock of time.monotonic().
    wake_at: float

    def handle_message(self, what: str, message: Any) -> None:
        """Handles one message from redial's C++ library.

        `what` names the kind of message, such as "report" or "event". `message` is its content.
        """

    def update(self) -> None:
        """Does the periodic work, and sets `wake_at`."""


class Service:
    def __init__(self, core: Core | None, is_forked: bool = False) -> None:
        self._core = core
        # After a fork, the child has two Services: its copy of the parent's, and a new one.
        # `is_forked` is True in the new one.
        self.is_forked = is_forked
        # True in the child's copy of the parent's Service, which must no longer be used.
        self.is_inherited = False
        # The real grpcio channels that have a socket mutator.
        self.channels: weakref.WeakSet[RealChannel] = weakref.WeakSet()
        self.inherited_channels = False
        # The result of the self-test (self_test.py), or None if it has not run yet.
        self.abilities: Abilities | Exception | None = None
        self.shared = SharedConnections()
        # A Plan is the result of validating a channel's settings and environment variables. This
        # caches recent plans under those inputs. A program that opens a channel for every call then
        # pays for the validation only once.
        self.plans: dict[Hashable, Plan] = {}
        self.may_fork_at = 0.0
        self.listeners: dict[int, Listener] = {}
        self._tasks: collections.deque[tuple[Any, ...]] = collections.deque()
        self._news: int | None = None
        self._thread: int | None = None
        self._starting = threading.RLock()
        # The thread holds this lock during each pass of its loop. `before_fork` takes it too, so
        # that a fork does not happen in the middle of a pass.
        self._turn = threading.RLock()
        self._may_pause = False
        # The unfinished tasks of run_on_thread, each with the time at which it was queued.
        self._tasks_on_threads: dict[object, float] = {}

    @property
    def core(self) -> Core:
        if self._core is None:
            try:
                self._core = Core.load_again()
            except OSError as error:
                raise RuntimeError(f"redial cannot start in this forked process: {error}") from None
        return self._core

    def start(self) -> None:
        """Starts the thread if need be.

        Raises RuntimeError if no thread or descriptor is available.
        """
        if sys.is_finalizing():
            raise RuntimeError("the interpreter is exiting")
        with self._starting:
            if self._news is not None:
                return
            self.core.has_threads = True
            self._news = self.core.ask("start")
            try:
                start_thread("service", self._run)
            except RuntimeError:
                self._news = None
                raise

    def post(self, function: Callable[..., object], *arguments: object) -> None:
        self.post_quietly(function, *arguments)
        self.wake()

    def post_quietly(self, function: Callable[..., object], *arguments: object) -> None:
        """Queues `function` for the next pass of the thread's loop, without waking the thread."""
        self._tasks.append((function, *arguments))

    def wake(self) -> None:
        if self._news is not None and not self.is_inherited:
            os.write(self._news, _ONE)

    def is_current(self) -> bool:
        """Whether the caller is running on the service's thread."""
        return self._thread == threading.get_ident()

    def take_pause(self) -> bool:
        """Asks for permission to block this service's thread briefly, and returns the answer.

        Permission is given only once in each pass of the thread's loop, so that the pauses of many
        connections do not add up.
        """
        may_pause, self._may_pause = self._may_pause, False
        return may_pause

    def run_on_thread(self, thread: TaskThread, task: Callable[[], object]) -> None:
        """Runs `task` on `thread`, because it calls gRPC and might block the service thread."""

        def run() -> None:
            try:
                task()
            finally:
                del self._tasks_on_threads[ticket]

        ticket = object()
        self._tasks_on_threads[ticket] = time.monotonic()
        thread.add_or_run_here(run)

    def update_soon(self, number: int) -> None:
        if listener := self.listeners.get(number):
            listener.wake_at = 0

    def take_news(self) -> None:
        for number, what, message in self.core.take_news():
            if listener := self.listeners.get(number):
                run_logging_errors(listener.handle_message, what, message)

    def _run(self) -> None:
        assert self._news is not None
        self._thread = threading.get_ident()
        poller = select.poll()
        poller.register(self._news, select.POLLIN)
        while True:
            wake_at = min(map(_WAKE_AT, self.listeners.values()), default=math.inf)
            # post() and the C++ core wake this thread through the same eventfd. take_news() resets
            # that eventfd, and may have erased the wake-up for a task. So the thread does not sleep
            # while tasks are queued.
            if self._tasks:
                wake_at = 0
            has_news = poller.poll(1000 * max(0, min(wake_at - time.monotonic(), _LONGEST_SLEEP)))
            # Under gevent this thread is a greenlet, which survives a fork. It must stop in the
            # child.
            if self.is_inherited:
                return
            with self._turn:
                run_logging_errors(self._take_turn, bool(has_news))

    def _take_turn(self, has_news: bool) -> None:
        for _ in range(len(self._tasks)):
            run_logging_errors(*self._tasks.popleft())
        # The tasks above may have sent requests to redial's C++ library. Its messages ("news") are
        # read afterwards, so that they include the replies.
        if has_news:
            self.take_news()
        self._may_pause = True
        now = time.monotonic()
        for listener in sorted(self.listeners.values(), key=_WAKE_AT):
            if listener.wake_at > now:
                break
            listener.wake_at = now + _UPDATE_AGAIN_AFTER_ERROR
            run_logging_errors(listener.update)

    def before_fork(self) -> None:
        """Waits briefly for redial's threads to leave gRPC.

        gRPC prepares for a fork only if no other thread is inside it.
        """
        if (left := self.may_fork_at - time.monotonic()) > 0:
            time.sleep(left)
        self._turn.acquire(timeout=_LONGEST_TURN)
        while (
            max(self._tasks_on_threads.copy().values(), default=-math.inf)
            > time.monotonic() - _LONGEST_TURN
        ):
            time.sleep(_CHECK_TASKS_EVERY)

    def after_fork_in_parent(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._turn.release()

    def after_fork_in_child(self) -> Service:
        self.is_inherited = True
        core = self._core
        if core and core.has_threads:
            core.is_inherited, core = True, None
        child = Service(core, is_forked=True)
        child.inherited_channels = self.inherited_channels or any(
            not real_channel.is_closed() for real_channel in self.channels
        )
        return child


# The last entry is this process's Service. Earlier ones were inherited through a fork, and are
# never freed, because their threads do not exist in this process.
_services = [Service(Core())]


def current() -> Service:
    return _services[-1]


os.register_at_fork(
    before=lambda: current().before_fork(),
    after_in_parent=lambda: current().after_fork_in_parent(),
    after_in_child=lambda: _services.append(current().after_fork_in_child()),
)
