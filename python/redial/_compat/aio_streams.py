"""The messages of an asyncio call that streams its requests, its responses, or both.

Relies on: the streaming methods of cygrpc._AioCall. It also keeps the true status of a call that
ends during a write, which grpcio 1.83 can turn into INTERNAL.
Shown by: tests/python/aio_test.py and tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import asyncio
import collections
from collections.abc import Callable
from typing import Any, NamedTuple

import grpc
from grpc._cython import cygrpc
from grpc.aio._call import _create_rpc_error

from .._supervised.calls import AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR, MOST_BYTES_KEPT, OK
from .additions import forwards_additions_of
from .aio_call import AioCallBase


class _Send(NamedTuple):
    # The serialized request, or None to half-close the stream.
    message: bytes | None
    # Any extra arguments that grpcio passed along with the message.
    rest: tuple[Any, ...]
    named: dict[str, Any]


class _Requests:
    """The messages of a stream of requests."""

    def __init__(self) -> None:
        self.unsent: collections.deque[_Send] = collections.deque()
        # The messages that the underlying cygrpc call has accepted. They are kept for as long as
        # the stream might be restarted on a new cygrpc call.
        self.sent: list[_Send] = []
        self.bytes_sent = 0
        # The cygrpc call. It is set once that call has sent its metadata and can accept messages.
        self.real: Any = None
        self.is_sending = False
        self.resending: asyncio.Task[None] | None = None


@forwards_additions_of(cygrpc._AioCall)
class AioCall(AioCallBase):
    """Stands in for cygrpc._AioCall, and has the same public methods.

    It makes the underlying cygrpc call once there is a connection. If the connection has just
    ended, gRPC fails that call without sending it, and this object makes a new cygrpc call.
    """

    _requests: _Requests | None = None
    _streams_responses = False
    _is_reading = False
    # Responses that redial read before the program asked for them. After a failed write redial
    # needs the status, which gRPC delivers only after the last response. The last entry is EOF.
    _read_ahead: collections.deque[Any] | None = None

    async def initiate_unary_stream(
        self, request: bytes, metadata: Any, *rest: Any, **named: Any
    ) -> None:
        await self._open_stream(
            metadata, lambda real: real.initiate_unary_stream(request, metadata, *rest, **named)
        )

    async def stream_unary(
        self, metadata: Any, on_sent: Callable[[], object], *rest: Any, **named: Any
    ) -> Any:
        response = await self._open_stream(
            metadata,
            lambda real: real.stream_unary(metadata, self._observer(on_sent), *rest, **named),
        )
        on_sent()
        return response

    async def initiate_stream_stream(
        self, metadata: Any, on_sent: Callable[[], object], *rest: Any, **named: Any
    ) -> None:
        self._streams_responses = True
        await self._open_stream(
            metadata,
            lambda real: real.initiate_stream_stream(
                metadata, self._observer(on_sent), *rest, **named
            ),
        )
        on_sent()
        self._wake()

    async def receive_serialized_message(self, *rest: Any, **named: Any) -> Any:
        if self._read_ahead is not None:
            return await self._take_read_ahead()
        if not self._real:
            return cygrpc.EOF
        self._is_reading = True
        try:
            return await self._real.receive_serialized_message(*rest, **named)
        finally:
            self._is_reading = False
            if self._waiters:
                self._wake()

    async def send_serialized_message(self, message: bytes, *rest: Any, **named: Any) -> None:
        if self._status:
            raise asyncio.InvalidStateError("RPC already finished.")
        await self._send(_Send(message, rest, named))
        if self._status and self._status.code() != OK and self._requests and self._requests.unsent:
            if self._is_cancelled_here:
                raise asyncio.CancelledError
            raise _create_rpc_error(self._initial_metadata or (), self._status)

    async def send_receive_close(self, *rest: Any, **named: Any) -> None:
        await self._send(_Send(None, rest, named))

    def done(self) -> bool:
        """Whether the call has ended.

        As on a plain channel, False while responses are left to read.
        """
        if self._read_ahead and self._read_ahead[0] is not cygrpc.EOF:
            return False
        return self._status is not None

    def _observer(self, on_sent: Callable[[], object]) -> Callable[[], None]:
        """Returns a callback for cygrpc to run once it has sent the call's metadata, or failed to.

        If gRPC fails a stream without sending it, redial restarts the stream on a new cygrpc call.
        The callback then resends any messages that the previous cygrpc call had accepted.
        """
        real = self._real

        def observe() -> None:
            # If gRPC has meanwhile failed `real` without sending it, the stream no longer uses
            # `real`, and there is nothing to do.
            if self._real is not real:
                return
            requests = self._requests = self._requests or _Requests()
            if requests.real is not real:
                requests.real = real
                requests.unsent.extendleft(reversed(requests.sent))
                requests.sent, requests.bytes_sent = [], 0
            if requests.unsent and not requests.is_sending:
                requests.resending = self._loop.create_task(self._send_unsent(requests))
            on_sent()
            self._wake()

        return observe

    async def _send(self, send: _Send) -> None:
        """Queues `send`, and returns when gRPC has accepted it or the call has ended."""
        requests = self._requests = self._requests or _Requests()
        requests.unsent.append(send)
        await self._send_unsent(requests)
        while requests.unsent and not self._status:
            await self._next_change()

    async def _send_unsent(self, requests: _Requests) -> None:
        """Writes the queued messages to the cygrpc call, unless another task is doing so."""
        if requests.is_sending:
            return
        requests.is_sending = True
        try:
            while requests.unsent and not self._status:
                real, send = requests.real, requests.unsent[0]
                if real is None or real is not self._real:
                    # There is no cygrpc call to write to yet. When there is, the callback from
                    # `_observer` resumes the sending.
                    return
                try:
                    if send.message is None:
                        await real.send_receive_close(*send.rest, **send.named)
                    else:
                        self.is_writing = True
                        await real.send_serialized_message(send.message, *send.rest, **send.named)
                except grpc.aio.InternalError:
                    await self._await_true_status(real)
                else:
                    if real is requests.real and not self._note_sent(requests):
                        await self.status()
        finally:
            requests.is_sending = False
            if self._waiters:
                self._wake()

    def _note_sent(self, requests: _Requests) -> bool:
        """Records that the first queued message has been written.

        Returns False if the stream may have lost a message, and is therefore being cancelled.
        """
        if self.stays_in_grpc and self.is_writing and (connection := self._channel.connection):
            connection.note_write(self)
            if self.first_written_on < 0:
                return False
        send = requests.unsent.popleft()
        if self._may_restart:
            requests.sent.append(send)
            requests.bytes_sent += len(send.message or b"")
            is_too_long = requests.bytes_sent > MOST_BYTES_KEPT and self._real is not None
            self._may_restart = not (is_too_long or self.has_heard())
        elif requests.sent:
            requests.sent = []
        return True

    async def _await_true_status(self, real: Any) -> None:
        """Waits for the status of the cygrpc call `real`, after a write to it has failed.

        A write fails when the call has ended, and only the status says why it ended. Left to
        itself, grpcio would report the failed write as INTERNAL and hide the true status.
        """
        alarm = self._loop.call_later(AWAIT_STATUS_OF_UNANSWERED_STREAM_FOR, self.cut_if_unanswered)
        try:
            while self._real is real and not self._status:
                can_read = self._streams_responses and self.has_heard() and not self._is_reading
                if can_read and self._read_ahead is None:
                    await self._read_the_rest(real)
                else:
                    await self._next_change()
        finally:
            alarm.cancel()

    async def _read_the_rest(self, real: Any) -> None:
        """Reads all remaining responses into `_read_ahead`.

        gRPC delivers the status only after the last response, which the program might never read.
        """
        responses: collections.deque[Any] = collections.deque()
        self._read_ahead = responses
        try:
            while (response := await real.receive_serialized_message()) is not cygrpc.EOF:
                responses.append(response)
                self._wake()
        finally:
            responses.append(cygrpc.EOF)
            self._wake()

    async def _take_read_ahead(self) -> Any:
        responses = self._read_ahead
        assert responses is not None
        while not responses:
            await self._next_change()
        return cygrpc.EOF if responses[0] is cygrpc.EOF else responses.popleft()
