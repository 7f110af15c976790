"""Waits for one target, for all of several, or for any. It follows src/supervisor/waits.cc."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from .._types import ConnectError, Diagnosis
from .settings import require
from .threads import Signal, call_on

_MOST_TARGETS = 100_000
# `connect_all` is bound to fail once one target has a fault that more attempts cannot cure.
# `connect_all` still waits up to this many seconds, so that its error can also say why the other
# targets cannot connect.
_WAIT_FOR_OTHER_CAUSES = 1.0
# `connect_any` prefers targets that come earlier in the list. Until this many seconds into the
# wait, a ready target is not chosen while an earlier one is still on its first attempt.
_WAIT_FOR_EARLIER_TARGET = 0.25
# A wait wakes whenever a channel changes state. It also wakes this often, in seconds, because a
# time limit can pass without any change of state.
_LOOK_EVERY = 0.05


class Opening(Protocol):
    """A channel that is being opened to one target. It does not connect until `start` is called."""

    channel: Any

    def start(self) -> None: ...

    def watching(self, watcher: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """Within this context, `watcher` is called at each change of state, on any thread."""

    def was_ready(self) -> bool: ...

    def has_failed(self) -> bool:
        """Whether an attempt to connect has failed."""

    def has_stopped(self) -> bool:
        """Whether redial has given up waiting for this target to connect."""

    def is_incurable(self) -> bool:
        """Whether redial has given up on this target because more attempts cannot cure a fault."""

    def failure(self) -> tuple[str, Diagnosis]:
        """Returns the message and the diagnosis that say why there is no connection."""


def read_targets(targets: Iterable[str], needs_one: bool) -> list[str]:
    if isinstance(targets, (str, bytes)):
        raise TypeError("targets must be a list, not one str")
    listed = list(require("targets", targets, Iterable, "a list"))
    if len(listed) > _MOST_TARGETS:
        raise ValueError(f"there are {len(listed)} targets: the limit is {_MOST_TARGETS}")
    if needs_one and not listed:
        raise ValueError("the group has no targets")
    return listed


class Group:
    """Waits for a group of targets to connect.

    With `needs_all`, it waits for all of `openings`. Otherwise one is enough, and the earliest in
    the list is preferred.
    """

    def __init__(self, openings: Sequence[Opening], needs_all: bool) -> None:
        self.openings = openings
        self._needs_all = needs_all
        self._undecided = list(openings)
        self._began = time.monotonic()
        self._give_up_at = math.inf

    def wait(self, is_interrupted: Callable[[], object] = bool) -> None:
        """Dials every target, and blocks until the wait is over or `is_interrupted()` is true."""
        changed = Signal()
        with self._dialling(changed.set):
            while not self._is_over() and not is_interrupted():
                changed.wait(_LOOK_EVERY)

    async def wait_async(self) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        with self._dialling(lambda: call_on(loop, changed.set)):
            while not self._is_over():
                alarm = loop.call_later(_LOOK_EVERY, changed.set)
                await changed.wait()
                alarm.cancel()
                changed.clear()

    def chosen(self) -> Sequence[Opening]:
        """Returns the connected targets whose channels the user gets. Call this after `wait`.

        With `needs_all` that is every target, and otherwise it is the first connected target in the
        list. The result is empty if too few targets have connected.
        """
        ready = [one for one in self.openings if one.was_ready()]
        if self._needs_all:
            return ready if len(ready) == len(self.openings) else []
        return ready[:1]

    def make_error(self, lists_targets: bool) -> ConnectError:
        missing = [one for one in self.openings if not one.was_ready()] or self.openings
        messages, diagnoses = zip(*(one.failure() for one in missing))
        if not lists_targets:
            return ConnectError(messages[0], *diagnoses)
        heading = f"{len(missing)} of {len(self.openings)} targets missing:"
        return ConnectError("\n  ".join([heading, *messages]), *diagnoses)

    @contextlib.contextmanager
    def _dialling(self, watcher: Callable[[], object]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for one in self.openings:
                one.start()
                stack.enter_context(one.watching(watcher))
            self._began = time.monotonic()
            yield

    def _is_over(self) -> bool:
        return self._has_all() if self._needs_all else self._has_any()

    def _has_all(self) -> bool:
        now = time.monotonic()
        if any(one.is_incurable() for one in self._undecided):
            self._give_up_at = min(self._give_up_at, now + _WAIT_FOR_OTHER_CAUSES)
        self._undecided = [
            one for one in self._undecided if not one.was_ready() and not one.has_stopped()
        ]
        return not self._undecided or now >= self._give_up_at

    def _has_any(self) -> bool:
        is_early = time.monotonic() < self._began + _WAIT_FOR_EARLIER_TARGET
        for one in self.openings:
            if one.was_ready():
                return True
            if is_early and not one.has_failed() and not one.has_stopped():
                return False
        return all(one.has_stopped() for one in self.openings)
