"""Wraps the real grpcio channels that carry the calls. The user never holds one of these.

Relies on: a channel's _channel and _call_state, and grpcio passing an object with __int__ as a
pointer. If that last changes, gRPC dials for itself.
Shown by: tests/python/install_test.py and tests/python/process_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import grpc

from .._base.threads import MadeOnFirstUse, TaskThread
from . import constructors as _grpcio

if TYPE_CHECKING:
    from .._supervised.calls import Call
    from .._supervised.supervisor import Mutator

IDLE, CONNECTING, READY, FAILED, SHUTDOWN = range(5)
PAUSE = 0.001

Options = Sequence[tuple[str, Any]]


class Pointer:
    """Wraps a memory address, so that it can be the value of a channel option.

    grpcio passes a value to gRPC as a pointer if the value has __int__ but is not an int.
    """

    def __init__(self, address: int) -> None:
        self.address = address

    def __int__(self) -> int:
        return self.address


class RealChannel:
    """A grpcio channel, and the user's calls that are on it.

    The subclasses are BlockingRealChannel, below, and AioRealChannel for asyncio.
    """

    # Runs tasks that need the channel's lock, so that redial's main background thread never blocks
    # on that lock.
    locking_thread = MadeOnFirstUse(lambda: TaskThread("channel"))

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.calls: set[Call] = set()
        self.cython_channel = channel._channel
        # When the server last answered a call on the current connection.
        self.answered_at = 0.0
        # The channel's socket mutator, or None if redial cannot see the channel's sockets. The
        # mutator goes back to a pool in redial's C++ library once no channel refers to it.
        self.mutator: Mutator | None = None
        # Several of the user's blocking channels may share one connection. The first of them makes
        # its calls on `self.channel`. Each of the others gets a "twin", which is a separate grpcio
        # channel with the same arguments. gRPC gives such channels the same subchannel, and so the
        # same socket. Calls on a twin are listed in this object's `calls`.
        self.make_twin: Callable[[], RealChannel] | None = None
        self.twins: dict[object, RealChannel] = {}
        self.has_service_config = False
        # True once any of the user's calls may have been made on this channel.
        self.has_had_user_calls = False
        self._status = {"is_open": True}

    def has_mutator(self, number: int) -> bool:
        """Whether redial's C++ library means this channel when it names mutator `number`."""
        return self.mutator is not None and self.mutator.number == number

    def state(self, wake: bool = False) -> int:
        try:
            state: int = self.cython_channel.check_connectivity_state(wake)
            return state
        except ValueError:
            return SHUTDOWN

    def with_twins(self) -> list[RealChannel]:
        return [self, *self.twins.copy().values()]

    def is_closed(self) -> bool:
        return not self._status

    def close(self) -> None:
        # pop() is atomic, so only one thread gets True.
        if self._status.pop("is_open", False):
            self._close_channel()

    def may_be_locked(self) -> bool:
        """Whether calling a method of the grpcio channel might block for ever on its lock."""
        raise NotImplementedError

    def await_settling(self, last_state: int) -> int:
        """Waits a moment for a state other than `last_state` and CONNECTING. Returns the state."""
        raise NotImplementedError

    def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Options
    ) -> tuple[Iterator[bytes], Callable[[], object]]:
        """Starts a health-check RPC. Returns its responses, and a function that cancels the RPC.

        Pass a timeout for a unary method (Check), and None for a streaming method (Watch).
        """
        raise NotImplementedError

    def is_unused(self) -> bool:
        """Whether this channel and those in `twins` have no calls, so closing would not block."""
        raise NotImplementedError

    def _close_channel(self) -> None:
        raise NotImplementedError


class BlockingRealChannel(RealChannel):
    """A real channel that does not use asyncio."""

    @classmethod
    def open(
        cls,
        uri: str,
        options: Options,
        credentials: grpc.ChannelCredentials | None,
        compression: grpc.Compression | None = None,
    ) -> BlockingRealChannel:
        return cls(_grpcio.open_plain(_grpcio.BLOCKING, uri, options, credentials, compression))

    def may_be_locked(self) -> bool:
        # Every method of the grpcio channel takes its lock. A KeyboardInterrupt in the middle of
        # one of the user's calls can leave the main thread holding that lock.
        return self.has_had_user_calls

    def wait(self, state: int, seconds: float = PAUSE) -> bool:
        """Returns whether the channel leaves `state` within `seconds`.

        An old gRPC reads the channel's sockets only while a thread waits like this.
        """
        try:
            return bool(
                self.cython_channel.watch_connectivity_state(state, time.time() + seconds).success
            )
        except ValueError:
            return True

    def await_settling(self, last_state: int) -> int:
        state = self.state()
        if state == last_state != CONNECTING:
            if not self.wait(state):
                return state
            state = self.state()
        return self.state() if state == CONNECTING and self.wait(state) else state

    def call(
        self, method: str, request: bytes, timeout: float | None, metadata: Options
    ) -> tuple[Iterator[bytes], Callable[[], object]]:
        # A single-threaded stream does not use grpcio's thread that runs the user's callbacks. If
        # the call used that thread, closing the channel would wait for the thread. That would
        # deadlock when one of those callbacks closes the channel.
        self.channel._single_threaded_unary_stream = True
        stream = self.channel.unary_stream(method)(request, timeout, metadata, wait_for_ready=False)
        return stream, stream.cancel

    def is_unused(self) -> bool:
        return not self.calls and not any(
            one.channel._call_state.managed_calls for one in self.with_twins()
        )

    def _close_channel(self) -> None:
        """Closes the grpcio channel.

        If a call is under way, this waits for grpcio's thread that runs the call's callbacks.
        """
        self.channel.close()


OpenRealChannel = Callable[[str, Options, "grpc.ChannelCredentials | None"], RealChannel]
