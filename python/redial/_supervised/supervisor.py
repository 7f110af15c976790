"""Python's end of the C++ object that supervises one connection (native/driver.h)."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from .._compat.real_channel import Pointer
from .core import Core
from .plan import Plan

# Whether calls go through, wait, or all fail. The values match the C++ enum Admission.
OPEN, WAITING, ENDED = range(3)

_NUMBERS = itertools.count(1)


class Report(NamedTuple):
    """The state of a connection, which the C++ core sends whenever that changes.

    The core sends each field as a number, so a flag may be 0 or 1.
    """

    admission: int = WAITING
    # Calls are numbered in the order in which they begin to wait for a connection. A call that
    # waits for only one connection attempt must fail if its number is this or less.
    one_attempt_cutoff: int = 0
    # A call that waits for `timeout` or `outage_timeout` must fail if its number is this or less.
    budget_cutoff: int = 0
    # How many connections have been made so far. A connection counts only once the user's calls may
    # be sent on it, which may be after on_connect or a health check.
    connections: int = 0
    times_ready: int = 0
    # How many times Python had called `Supervisor.set_state` when the core made this report.
    states_heard: int = 0
    # The serial number of the latest socket.
    socket: int = 0
    is_ready: bool = False
    # True if an attempt has failed since the connection was last ready.
    is_failing: bool = False
    # True if redial has given up waiting for a connection.
    has_stopped: bool = False
    # True if it gave up because of a fault that retrying cannot cure, such as a bad certificate.
    is_incurable: bool = False


class Mutator(Pointer):
    """A socket mutator that is borrowed from the C++ core until this object is garbage-collected.

    gRPC calls the mutator as it dials, and the mutator swaps in a socket that redial has connected.
    """

    address = 0

    def __init__(self, core: Core, driver: int) -> None:
        self._core = core
        # The core's messages refer to the mutator by this number.
        self.number = next(_NUMBERS)
        self.address = core.make_mutator(driver, self.number)

    def __del__(self) -> None:
        if self.address and not self._core.is_inherited:
            self._core.return_mutator(self.address)


class Supervisor:
    """Owns the C++ PythonDriver object of one connection, and wraps its methods. Thread-safe."""

    _handle = 0

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._core = core = plan.core
        # The core's messages for this connection are labelled with this number.
        self.number = next(_NUMBERS)
        self._handle = core.new_driver(plan.handle, self.number)
        # Returns whether the server has hung up, which gRPC may not know yet.
        self.has_ended: Callable[[], bool] = functools.partial(core.has_ended, self._handle)

    def ask(self, what: str, blocks: bool = False, **arguments: Any) -> Any:
        return self._core.ask(what, self._handle, blocks, **arguments)

    def make_mutator(self) -> Mutator:
        """Returns the socket mutator for a new grpcio channel.

        gRPC calls a channel's socket mutator at each dial, and the dial fails if the mutator
        returns false. From now on, every mutator that this method made earlier returns false.
        """
        return Mutator(self._core, self._handle)

    def start(self, wants_ready_event: bool) -> None:
        self._core.start(self._handle, wants_ready_event)

    def set_state(self, state: int, was_answered: bool) -> None:
        self._core.set_state(self._handle, state, was_answered)

    def note_calls(
        self, count: int, any_is_impatient: bool, latest_number: int, waited: int, failed: int
    ) -> None:
        self._core.note_calls(self._handle, count, any_is_impatient, latest_number, waited, failed)

    def note_write(self, first_socket: int) -> int:
        result: int = self._core.note_write(self._handle, first_socket)
        return result

    def close(self) -> bool:
        """Stops connecting. Returns whether the connection has had any event, such as "ready"."""
        has_had_events: bool = self._core.close(self._handle)
        return has_had_events

    def flush(self) -> None:
        """Blocks until the last events of the closed connection are queued for Python."""
        self._core.flush(self._handle)

    def __del__(self) -> None:
        if self._handle and not self._core.is_inherited:
            self._core.free_driver(self._handle)
