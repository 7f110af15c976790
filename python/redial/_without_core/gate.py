"""Follows a blocking channel's state, and keeps its calls waiting while there is no connection."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable

import grpc
from grpc import ChannelConnectivity as State

from .._base.threads import Signal, TaskThread, is_exiting, run_logging_errors
from .budget import Budget
from .plan import HEALTH_CHECK, Plan

_LOOK_FOR_EXIT_EVERY = 0.2
# The least time between passes over the waiting calls. Without it, each distinct deadline would
# cost a pass of its own.
_SHORTEST_PAUSE = 0.005


class Gate:
    """Holds calls until the channel is READY or they may wait no longer. Thread-safe."""

    def __init__(self, plan: Plan, channel: grpc.Channel) -> None:
        self._channel = channel
        self.budget = Budget(plan)
        self.state: State | None = None  # None until grpcio first reports the state
        self.has_been_ready = self.has_failed = self.is_closed = False
        # Each watcher is called at every change of state.
        self.watchers: set[Callable[[], object]] = set()
        self._unsubscribed = [True]
        # Maps the `release` callback of each waiting call to the time at which it is due.
        self._held: dict[Callable[[], object], float] = {}
        self._changed = Signal()
        self._next_pass_at = math.inf
        self._thread = TaskThread("calls", most_queued=1)

    def dial(self) -> None:
        with contextlib.suppress(IndexError):
            # pop() is atomic, so only one thread gets past it and subscribes.
            self._unsubscribed.pop()
            self._channel.subscribe(self._on_state, try_to_connect=True)
        if self.state == State.IDLE:
            # grpcio takes up to 0.2 s to act on try_to_connect, but an RPC makes it dial at once.
            # So start a dummy RPC, and cancel it before there is a connection to send it on.
            with contextlib.suppress(ValueError):  # the channel has been closed
                self._channel.unary_unary(HEALTH_CHECK).future(b"").cancel()

    def hold(self, release: Callable[[], object], deadline: float) -> None:
        """Keeps one RPC waiting, and calls `release` on another thread when the RPC should start.

        The wait ends when the channel is READY or closed, or when the program is exiting. It also
        ends when the channel's `timeout` or `outage_timeout` runs out, or just before `deadline`.
        `deadline` is the RPC's own, on the clock of time.monotonic(). `release` must not block.
        """
        release_at = self._held[release] = self.budget.release_time(deadline)
        self.dial()
        if release_at < self._next_pass_at or self.state == State.READY or self.is_closed:
            self._changed.set()
        if not self._thread.add(self._release_in_time) and self.withdraw(release):
            # No thread could be started to do the waiting, so the call is made at once.
            release()

    def withdraw(self, release: Callable[[], object]) -> bool:
        """Stops holding a call. Returns False if the call has been released already."""
        return self._held.pop(release, None) is not None

    def close(self) -> None:
        self.is_closed = True
        self._channel.unsubscribe(self._on_state)
        self._changed.set()

    def _on_state(self, state: State) -> None:
        was_told_before, self.state = self.state is not None, state
        self.has_been_ready |= state == State.READY
        self.has_failed |= state == State.TRANSIENT_FAILURE
        self.budget.note_state(state)
        self._changed.set()
        for watcher in self.watchers.copy():
            watcher()
        if state == State.IDLE and was_told_before and (self._held or self.watchers):
            self.dial()

    def _release_in_time(self) -> None:
        while held := self._held.copy():
            now = time.monotonic()
            lets_all_go = self.state == State.READY or self.is_closed or is_exiting()
            for release, release_at in held.items():
                if (lets_all_go or release_at <= now) and self.withdraw(release):
                    run_logging_errors(release)
            soonest = min(self._held.copy().values(), default=now)
            self._next_pass_at = min(soonest, now + _LOOK_FOR_EXIT_EVERY)
            if self._held:
                self._changed.wait(max(self._next_pass_at - time.monotonic(), _SHORTEST_PAUSE))
        self._next_pass_at = math.inf
