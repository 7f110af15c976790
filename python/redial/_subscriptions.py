"""Tells a channel's subscribers of its connectivity."""

from __future__ import annotations

import threading
from collections.abc import Callable

import grpc

from ._log import LOGGER

Subscriber = Callable[[grpc.ChannelConnectivity], object]
_STATES = {state.value[0]: state for state in grpc.ChannelConnectivity}


class Subscriptions:
    """Each subscriber gets the present state and then each new one, on a background thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._told: dict[int, tuple[Subscriber, int | None]] = {}
        self._added = 0
        self._state = 0
        self._delivering = False

    def add(self, subscriber: Subscriber) -> None:
        with self._lock:
            self._added += 1
            self._told[self._added] = (subscriber, None)

    def remove(self, subscriber: Subscriber) -> None:
        with self._lock:
            keys = [key for key, (one, _) in self._told.items() if one == subscriber]
            if keys:
                del self._told[keys[0]]

    def clear(self) -> None:
        with self._lock:
            self._told.clear()

    def update(self, read_state: Callable[[], int]) -> None:
        with self._lock:
            if not self._told:
                return
            self._state = read_state()
            if not self._delivering:
                self._delivering = True
                threading.Thread(target=self._deliver, name="redial-states", daemon=True).start()

    def _deliver(self) -> None:
        while True:
            with self._lock:
                state = self._state
                behind = {key: one for key, (one, told) in self._told.items() if told != state}
                self._told.update({key: (one, state) for key, one in behind.items()})
                self._delivering = bool(behind)
                if not behind:
                    return
            for subscriber in behind.values():
                try:
                    subscriber(_STATES[state])
                except Exception:
                    LOGGER.exception("Exception in a channel's subscriber")
