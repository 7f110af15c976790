"""The channels of grpcio's own that carry the calls. The user never holds one.

Relies on: a channel's _channel and _call_state, and grpcio passing an object with __int__ as a
pointer. If that last changes, gRPC dials for itself.
Shown by: tests/python/install_test.py and tests/python/process_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import grpc

from .._base.threads import Serial
from . import constructors as _grpcio

if TYPE_CHECKING:
    from .._supervised.calls import Call

IDLE, CONNECTING, READY, FAILED, SHUTDOWN = range(5)
PAUSE = 0.001

Options = list[tuple[str, Any]]


class Pointer:
    """grpcio passes an option that has __int__, and is no int, to gRPC as a pointer."""

    def __init__(self, address: int) -> None:
        self.address = address

    def __int__(self) -> int:
        return self.address


class Inner:
    """A blocking channel, and the user's calls that are on it."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.calls: set[Call] = set()
        self.core = channel._channel
        self.answered_at = 0.0  # when a call last was, on the latest connection
        # The number of its socket mutator. Without one this is 0, and its sockets are unseen.
        self.mutator = 0
        self.borrowed: Pointer | None = None  # the mutator goes back once no channel holds this
        # For the channels that share its connection: see _member.py. Their calls count as its own.
        self.make_twin: Callable[[], Inner] | None = None
        self.twins: dict[object, Inner] = {}
        self.has_service_config = False
        self.is_exposed = False  # to the user's calls
        self.errands = Serial("channel")  # what the service's thread needs done under its lock
        self._is_open = [True]

    @classmethod
    def open(
        cls,
        uri: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None = None,
    ) -> Inner:
        return cls(_grpcio.open_plain(_grpcio.BLOCKING, uri, options, credentials, compression))

    def may_be_locked(self) -> bool:
        """Whether a thread might wait for ever for its lock, which every method here takes.

        A KeyboardInterrupt in the middle of a call can leave that lock with the main thread.
        """
        return self.is_exposed

    def state(self, wake: bool = False) -> int:
        try:
            state: int = self.core.check_connectivity_state(wake)
            return state
        except ValueError:
            return SHUTDOWN

    def wait(self, state: int, seconds: float = PAUSE) -> bool:
        """Whether it leaves `state` in that time. An old gRPC reads its sockets only meanwhile."""
        try:
            return bool(self.core.watch_connectivity_state(state, time.time() + seconds).success)
        except ValueError:
            return True

    def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Options
    ) -> tuple[Iterator[bytes], Callable[[], object]]:
        """A call of redial's own: its answers, and how to cancel it. With no timeout, a stream."""
        # Otherwise closing would wait for the thread of the user's callbacks, and could be on it.
        self.channel._single_threaded_unary_stream = True
        stream = self.channel.unary_stream(method)(request, timeout, metadata, wait_for_ready=False)
        return stream, stream.cancel

    def is_unused(self) -> bool:
        """Then closing it waits for nothing."""
        return not self.calls and not any(
            one.channel._call_state.managed_calls for one in self.with_twins()
        )

    def with_twins(self) -> list[Inner]:
        return [self, *self.twins.copy().values()]

    def is_closed(self) -> bool:
        return not self._is_open

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            self._is_open.pop()  # which only one of several threads can do
            self._close_channel()

    def _close_channel(self) -> None:
        """This waits for the thread that runs the callbacks of its calls, if any is under way."""
        self.channel.close()


OpenInner = Callable[[str, Options, "grpc.ChannelCredentials | None"], Inner]
