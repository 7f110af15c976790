"""Keeps what grpcio has asked of a stream, so that the stream can be started again.

Relies on: the operations of cygrpc's batches, and gRPC keeping no more than 256 KiB of a stream
to send again.
Shown by: tests/python/draining_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from grpc._cython import cygrpc

from .._supervised.calls import MOST_BYTES_KEPT

STATUS = cygrpc.OperationType.receive_status_on_client
WRITE = cygrpc.OperationType.send_message
INITIAL_METADATA = cygrpc.OperationType.receive_initial_metadata
_READ = cygrpc.OperationType.receive_message

Batch = Sequence[Any]


def renew(batch: Batch) -> Batch:
    """Returns a copy of `batch` with fresh receive operations.

    A receive operation still points to what it received, so it cannot be used twice.
    """
    receives = (STATUS, INITIAL_METADATA, _READ)
    return tuple(type(one)(0) if one.type() in receives else one for one in batch)


class Replay:
    """Records a stream's batches of operations, so that the stream can be started again.

    A stream runs on a cygrpc call. If there is no connection, gRPC may fail that call without
    sending it, which the code below calls "refusing" it. redial then restarts the stream: it makes
    a new cygrpc call, and this class submits the same batches to the new call.

    grpcio's Python layer must not notice a restart, and it expects exactly one event per batch. So
    when a cygrpc call fails, its events are withheld until its status arrives. If the call was
    refused, those events are dropped. A batch that has succeeded is not reported a second time.

    This class is not thread-safe.
    """

    def __init__(self) -> None:
        self.may_restart = True
        # True once this object is no longer needed: the stream cannot be restarted any more, and no
        # recorded batch is left to resend. New batches can then go straight to the cygrpc call.
        self.is_over = False
        # The batches that send a message, and the batch that half-closes the stream.
        self._sends: list[Batch] = []
        self._sends_reported = 0
        self._bytes_reported = 0
        # The batch that reads a message, if grpcio is waiting for one.
        self._read: Batch | None = None
        self._forget_real_call()

    def _forget_real_call(self) -> None:
        self._operate: Callable[[Batch], bool] | None = None
        self._events_due = 0
        self._sends_issued = 0
        self._is_sending = self._send_has_failed = self._read_is_issued = False
        self._withheld: list[Any] = []
        self._status: Any = None
        self._was_refused = False

    def add(self, batch: Batch) -> None:
        if batch[0].type() == _READ:
            self._read = batch
        else:
            self._sends.append(batch)
        self._issue()

    def begin(
        self, operate: Callable[[Batch], bool], opening_batches: int, may_restart: bool
    ) -> None:
        """Starts submitting the recorded batches to a new cygrpc call.

        `operate` submits one batch to that call. `opening_batches` is the number of batches that
        were submitted when the call was created. Each of those will produce an event too.
        """
        self._operate, self._events_due, self.may_restart = operate, opening_batches, may_restart
        self._issue()

    def unanswered(self) -> list[Batch]:
        """Returns the batches passed to `add` whose completion has not been reported to grpcio.

        The batches that start the call do not go through `add`, so they are not included.
        """
        return [*self._sends[self._sends_reported :], *filter(None, [self._read])]

    def take(self, event: Any, was_refused: bool) -> list[Any] | None:
        """Handles a completion event from cygrpc, and returns the events to pass on to grpcio.

        The list is empty if `event` is being withheld, in case the stream has to be restarted.

        Pass `was_refused` for a status which shows that gRPC never sent the cygrpc call. That
        call's events are then dropped. At its last event the result is None, which tells the caller
        to restart the stream on a new cygrpc call.
        """
        self._events_due -= 1
        self._was_refused |= was_refused
        events = self._sort(event)
        if self._was_refused:
            if self._events_due > 0:
                return []
            self._forget_real_call()
            return None
        self._issue()
        return events if self.may_restart else [*events, *self._flush()]

    def _sort(self, event: Any) -> list[Any]:
        """Records `event`. Returns [event] if it can be passed on to grpcio now, or else []."""
        operation = event.batch_operations[-1]
        kind = operation.type()
        if kind == STATUS:
            self._status = event
            self.may_restart &= self._was_refused
            return []
        if kind not in (INITIAL_METADATA, _READ):
            return self._sort_send(event)
        self._withheld.append(event)
        if event.success and (kind == INITIAL_METADATA or operation.message() is not None):
            # A successful receive means that a server has answered, which rules out a restart. The
            # exception is when the status has already proved the call unsent (`_was_refused`).
            self.may_restart &= self._was_refused
        return []

    def _sort_send(self, event: Any) -> list[Any]:
        self._is_sending = False
        self._send_has_failed |= not event.success
        if not event.success or self._was_refused or self._sends_issued <= self._sends_reported:
            return []
        self._sends_reported += 1
        if (operation := event.batch_operations[0]).type() == WRITE:
            self._bytes_reported += len(operation._message)
            self.may_restart &= self._bytes_reported <= MOST_BYTES_KEPT
        return [event]

    def _issue(self) -> None:
        """Gives the cygrpc call the pending read and the next write, if it can take them."""
        if not self._operate or self._status:
            return
        if self._read and not self._read_is_issued and self._operate(renew(self._read)):
            self._read_is_issued = True
            self._events_due += 1
        if self._is_sending or self._send_has_failed or self._sends_issued == len(self._sends):
            return
        if self._operate(self._sends[self._sends_issued]):
            self._sends_issued += 1
            self._events_due += 1
            self._is_sending = True

    def _flush(self) -> list[Any]:
        """Returns the events that were held back in case the stream had to be restarted.

        Called once no restart is possible. The events of reads and of initial metadata come first.
        Then comes a failure for each batch that cannot succeed, and last the status, if any.
        """
        events, self._withheld = self._withheld, []
        if any(event.batch_operations[0].type() == _READ for event in events):
            self._read, self._read_is_issued = None, False
        is_repeating = self._is_sending and self._sends_issued <= self._sends_reported
        # Hold back the status while a write is being resent after a restart. grpcio has already
        # seen that write succeed, so it would stop polling as soon as it had the status. The resent
        # write's event would then be left in gRPC's completion queue.
        if is_repeating:
            return events
        self.is_over = True
        never_issued = self._sends[self._sends_reported + self._is_sending :]
        if self._read and not self._read_is_issued:
            never_issued.append(self._read)
        return [*events, *map(_fail, never_issued), *filter(None, [self._status])]


def _fail(batch: Batch) -> Any:
    """Returns a failure event for a batch that was never submitted, because the call had ended."""
    operation = SimpleNamespace(type=batch[0].type, message=lambda: None)
    return SimpleNamespace(batch_operations=(operation,), success=False)
