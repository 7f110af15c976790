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
    """Stands between grpcio and each real call of one stream, until no restart is possible.

    gRPC "refuses" a real call when it fails the call unsent, for want of a connection. grpcio
    expects one event for each batch of operations. So the events of a real call that fails are
    withheld until its status shows whether gRPC refused it. If so they are dropped, and the next
    real call is given the same batches. Batches that had succeeded are not reported twice.

    This class is not thread-safe.
    """

    def __init__(self) -> None:
        self.may_restart = True
        # True once the real call has caught up with grpcio, so that batches can go straight to it.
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
        """Starts to feed a new real call, which was made with `opening_batches` batches.

        `operate` submits one more batch to that call.
        """
        self._operate, self._events_due, self.may_restart = operate, opening_batches, may_restart
        self._issue()

    def unanswered(self) -> list[Batch]:
        """The batches for which grpcio has had no event, apart from the opening ones."""
        return [*self._sends[self._sends_reported :], *filter(None, [self._read])]

    def take(self, event: Any, was_refused: bool) -> list[Any] | None:
        """Returns the events that grpcio is to have now, or None if the stream must start again."""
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
        """Records `event`. Returns [event] if grpcio may have it at once, and otherwise []."""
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
            # A server has answered, so the stream must not be restarted.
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
        """Gives the real call the pending read and the next write, if it can take them."""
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
        """Returns the withheld events, now that the stream will not be started again."""
        events, self._withheld = self._withheld, []
        if any(event.batch_operations[0].type() == _READ for event in events):
            self._read, self._read_is_issued = None, False
        is_repeating = self._is_sending and self._sends_issued <= self._sends_reported
        # A write that grpcio already saw succeed is being resent. grpcio stops reading events once
        # it has the status, and would leave that write's event unread. So the status is withheld
        # until the event has come.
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
