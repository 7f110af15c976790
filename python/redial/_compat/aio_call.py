"""A stand-in for cygrpc's asyncio call, beneath grpc.aio's own calls and errors.

Relies on: the methods of cygrpc._AioCall, and its fields _status and _initial_metadata. It also
restarts a stream that gRPC 1.51 has failed unsent, which it knows by the status's debug text.
Shown by: tests/python/aio_test.py, differential_test.py and draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import asyncio
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from .._base.threads import call_on
from .._supervised.calls import (
    CANCELLED,
    CHANNEL_CLOSED,
    OK,
    UNAVAILABLE,
    Call,
    Ending,
    make_ending,
)
from .._supervised.handle import Handle
from .additions import StandInCall, for_real_channel
from .credentials import with_timed_plugins
from .real_channel import RealChannel
from .status import Result

# gRPC 1.51 fails an asyncio stream, and does not start it again, if the connection ends while the
# stream's headers are still queued for writing. The status's debug text then begins like this. A
# server cannot forge that, since the debug text of its statuses begins "Error received from peer".
_HEADERS_WERE_NEVER_WRITTEN = (
    "UNKNOWN:Error in HTTP transport completing operation: send_initial_metadata_finished"
)


def _only_once(function: Callable[[], object]) -> Callable[[], object]:
    """Returns a callback that runs `function` the first time, and then lets go of it.

    A cygrpc call may run its callbacks twice, and never releases them.
    """
    pending = [function]
    return lambda: pending and pending.pop()()


class AioCallBase(Call, StandInCall):
    """Begins and ends an asyncio call. The subclass AioCall adds the messages of streams.

    While there is no connection, the call waits in Python and gRPC does not know of it. Once there
    is a connection, this object makes the underlying cygrpc call, `_real`. If the connection has
    just ended, gRPC fails that cygrpc call without sending it. This object then waits for the next
    connection and makes a new cygrpc call.

    Threads other than the event loop's may use only the methods that are inherited from Call.
    """

    # CPython stores an object's attributes more slowly once its class has about 30 different ones,
    # as this class would. Slots do not count toward that limit.
    __slots__ = (
        "_callbacks", "_channel", "_credentials", "_loop", "_named", "_real", "_rest", "_status",
        "_waiters", "deadline", "method", "wait_for_ready",
    )  # fmt: skip

    # True if a new cygrpc call may be made when gRPC fails the current one unsent.
    _may_restart = False
    _is_cancelled_here = False
    _is_held = False
    # While the call waits for a connection, this timer ends it at its deadline.
    _alarm: asyncio.TimerHandle | None = None
    # The exception that the user's request iterator raised, if any.
    _cause: BaseException | None = None

    def __init__(
        self,
        handle: Handle,
        loop: asyncio.AbstractEventLoop,
        method: bytes,
        deadline: float | None,
        credentials: Any,
        wait_for_ready: bool | None,
        rest: Sequence[Any],
        named: dict[str, Any],
    ) -> None:
        self._channel = handle
        self._loop = loop
        self.method, self.deadline, self.wait_for_ready = method, deadline, wait_for_ready
        self._credentials, self._rest, self._named = credentials, rest, named
        self._real = None
        self._status: Any = None
        self._callbacks: list[Callable[[], object]] = []
        self._waiters: list[asyncio.Future[None]] = []

    def start(self, real_channel: RealChannel) -> None:
        call_on(self._loop, self._on_wait_over, real_channel)

    def end(self, ending: Ending) -> None:
        call_on(self._loop, self._on_wait_over, ending)

    def cancel_in_grpc(self, message: str) -> None:
        def cancel() -> None:
            if (real := self._real) and not self._status:
                self._show(self.ending or make_ending(UNAVAILABLE, message, None, never_sent=False))
                real.cancel(message)

        call_on(self._loop, cancel)

    def cancel_for_close(self) -> None:
        call_on(self._loop, self.cancel, CHANNEL_CLOSED)

    def has_heard(self) -> bool:
        real = self._real
        return real is not None and real._initial_metadata is not None

    # The public methods from here on have the same meaning as those of cygrpc._AioCall.

    async def unary_unary(self, request: bytes, metadata: Any, *rest: Any, **named: Any) -> Any:
        self._may_restart = True
        while self._route(metadata) or await self._await_real():
            real = self._real
            response = await real.unary_unary(request, metadata, *rest, **named)
            self._on_done()
            if self._real is real:
                return response

    async def initial_metadata(self) -> Any:
        while await self._await_real():
            real = self._real
            metadata = await real.initial_metadata()
            if self._real is real:
                return metadata
        return ()

    @property
    def _initial_metadata(self) -> Any:
        return self._real._initial_metadata if self._real else ()

    async def status(self) -> Any:
        while not self._status:
            await self._next_change()
        return self._status

    def done(self) -> bool:
        return self._status is not None

    def is_ok(self) -> bool:
        return self._status is not None and self._status.code() == OK

    def cancelled(self) -> bool:
        if self._cause and isinstance(error := sys.exc_info()[1], asyncio.CancelledError):
            error.__cause__ = self._cause
        return self._status is not None and self._status.code() == CANCELLED

    def is_locally_cancelled(self) -> bool:
        # `_cause` is the exception from the user's request iterator. If this method returned True,
        # grpcio would raise a CancelledError without that cause. So this method raises the
        # CancelledError itself, with the cause attached.
        if self._cause:
            raise asyncio.CancelledError from self._cause
        return self._is_cancelled_here

    def cancel(self, details: str, *rest: Any, **named: Any) -> None:
        if self._status:
            return
        # When the user's request iterator raises, grpcio calls cancel() from its `except` block. So
        # the iterator's exception can be read here.
        if isinstance(error := sys.exc_info()[1], Exception):
            self._cause = error
        self._is_cancelled_here = True
        if self._real:
            self._real.cancel(details, *rest, **named)
            return self._on_done()
        self.ending = make_ending(CANCELLED, details, None, never_sent=True)
        if self._is_held and (connection := self._channel.connection):
            self.ending = connection.endings.describe(CANCELLED)._replace(message=details)
            connection.withdraw(self)
        self._show(self.ending)

    def add_done_callback(self, callback: Callable[[], object]) -> None:
        callback() if self._status else self._callbacks.append(callback)

    def time_remaining(self) -> float | None:
        return None if self.deadline is None else max(0, self.time_left())

    def __repr__(self) -> str:
        if self.shown:
            return f'<_AioCall of RPC that terminated with:\n\tdetails = "{self.shown.message}"\n>'
        return repr(self._real) if self._real else "<_AioCall object>"

    async def _open_stream(self, metadata: Any, open_real: Callable[[Any], Any]) -> Any:
        """Makes a cygrpc call, awaits `open_real` on it, and returns the result.

        If gRPC fails the cygrpc call without sending it, this tries again with a new one.
        """
        self._may_restart = True
        try:
            while self._route(metadata) or await self._await_real():
                real = self._real
                real.add_done_callback(_only_once(self._on_done))
                response = await open_real(real)
                # If the call failed unsent, `_on_done` cleared `_real` when the status arrived. So
                # on failure `open_real` must wait for the status, or the retry would be missed.
                if self._real is real:
                    return response
        finally:
            self._may_restart = False

    def _route(self, metadata: Any) -> bool:
        """Makes the cygrpc call, or leaves this call waiting for a connection, or ends it.

        Returns whether there is a cygrpc call now.
        """
        if self._status:
            return False
        self.metadata = metadata
        fate = self._channel.route(self)
        if fate is not None:
            self._settle(fate)
        else:
            self._is_held = True
            if self.time_left() < math.inf:
                self._alarm = self._loop.call_later(self.time_left(), self._expire)
        return self._real is not None

    def _expire(self) -> None:
        if connection := self._channel.connection:
            self._show(connection.expire(self))

    def _stop_waiting(self) -> None:
        self._is_held = False
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None

    def _on_wait_over(self, fate: RealChannel | Ending) -> None:
        self._stop_waiting()
        if not self._status:
            try:
                self._settle(fate)
            except Exception as error:  # the channel has been closed meanwhile
                self._show(make_ending(CANCELLED, str(error), None, never_sent=True))
        elif self.real_channel:
            self.real_channel.calls.discard(self)

    def _settle(self, fate: RealChannel | Ending) -> None:
        """Makes the cygrpc call on the channel `fate`, or ends this call if `fate` is a status."""
        if isinstance(fate, Ending):
            return self._show(fate)
        credentials = self._credentials
        if credentials is not None:
            self.plugins = []
            credentials = with_timed_plugins(credentials, self.plugins)
        channel, waits = fate.cython_channel, self.wait_for_ready
        if waits or self.stays_in_grpc or fate.has_service_config:
            waits = self.real_wait_for_ready()
        rest, named = self._rest, self._named
        if rest or named:
            rest, named = for_real_channel(channel, self.method, rest, named)
        self._real = channel.call(self.method, self.deadline, credentials, waits, *rest, **named)
        if self._added_calls:
            self._replay_added_calls()
        if self._waiters:
            self._wake()

    def _on_done(self) -> None:
        """Handles the end of the cygrpc call. Does nothing if this call already has its status."""
        connection = self._channel.connection
        if self._status or not connection or not self.real_channel:
            return
        status = self._real._status
        code = status.code()
        if code == OK:
            self.real_channel.calls.discard(self)
            self.real_channel.answered_at = time.monotonic()
            return self._set_status(status)
        message, debug = status.details() or "", status.debug_error_string() or ""
        is_unsent = connection.endings.is_refusal(code, message) or (
            code == UNAVAILABLE and debug.startswith(_HEADERS_WERE_NEVER_WRITTEN)
        )
        if is_unsent and self._may_restart and connection.take_back(self):
            return self._drop_real_call()
        if ending := connection.explain(self, code, message, debug):
            return self._show(ending, status.trailing_metadata())
        self._set_status(status)

    def _drop_real_call(self) -> None:
        assert self.real_channel
        self.real_channel.calls.discard(self)
        real, self._real = self._real, None
        # gRPC 1.51 may have left one of the failed call's batches pending. Cancelling completes it.
        real.cancel("")
        self._wake()

    def _show(self, ending: Ending, trailing_metadata: Any = ()) -> None:
        """Ends the call, and gives the user `ending` as its status.

        `ending` is either redial's own status, or gRPC's status with redial's diagnosis added.
        """
        self._stop_waiting()
        if self.real_channel:
            self.real_channel.calls.discard(self)
        self.shown = ending
        self._set_status(Result(ending, trailing_metadata))

    def _set_status(self, status: Any) -> None:
        self._status = status
        if self._waiters:
            self._wake()
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()

    async def _await_real(self) -> bool:
        """Waits until the underlying cygrpc call has been made, or this call has ended.

        The cygrpc call is made only once there is a connection. Returns whether it has been made.
        """
        while not self._real and not self._status:
            await self._next_change()
        return self._real is not None

    def _next_change(self) -> asyncio.Future[None]:
        self._waiters.append(self._loop.create_future())
        return self._waiters[-1]

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
