"""Opens, in the background, a channel that was made a moment ago and has not been used yet."""

from __future__ import annotations

import queue
import threading
import time
import weakref
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from ._channel import Channel

_OPEN_UNUSED_CHANNEL_AFTER = 0.05

_due: queue.SimpleQueue[tuple[float, weakref.ref[Channel]]] = queue.SimpleQueue()
_thread = threading.Lock()  # taken for good by the one thread
_opening = threading.Lock()


def open_soon(channel: Channel) -> None:
    if _thread.acquire(blocking=False):
        try:
            threading.Thread(target=_run, name="redial-opener", daemon=True).start()
        except RuntimeError:  # there is no thread to be had, so the channel opens when it is used
            _thread.release()
            return
    _due.put((time.monotonic() + _OPEN_UNUSED_CHANNEL_AFTER, weakref.ref(channel)))


def stop() -> None:
    """gRPC must not be starting while the process exits."""
    if not _native.forked():
        _opening.acquire()


def _run() -> None:
    while True:
        due, reference = _due.get()
        if reference() is not None:
            time.sleep(max(0, due - time.monotonic()))
        if channel := reference():
            with _opening:
                channel.open()
        del channel
