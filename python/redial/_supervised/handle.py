"""The object through which a user's channel and its calls reach their Connection.

A connection lasts until its last Handle has been closed or garbage-collected.
"""

from __future__ import annotations

import contextlib
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from .._base.settings import Keywords, Settings
from .._compat.additions import REGISTERED_METHOD
from .._compat.real_channel import FAILED, SHUTDOWN, OpenRealChannel, RealChannel
from .._types import Counters
from . import service as _service
from .calls import UNAVAILABLE, Call, Ending, make_ending
from .channel_maker import UnusableChannelError
from .connection import IN_ON_CONNECT, Connection
from .jobs import Job
from .member import Member
from .plan import Plan
from .self_test import ForkError, find_abilities
from .service import Service

_MOST_PLANS_KEPT = 100


class Handle:
    """Stands in for the Cython (cygrpc) channel inside the grpcio channel that the user holds."""

    connection: Connection | None = None
    # `member` is set whenever `connection` is.
    member: Member = None  # type: ignore[assignment]
    _unused_channel: RealChannel | None = None
    # True if this handle shares a connection that another channel opened.
    has_joined = False
    # Applies when this handle joins a connection that another channel opened. If True, the handle
    # sends its calls on a "twin": its own duplicate of the connection's grpcio channel. Both have
    # the same arguments, so gRPC gives them one subchannel and one socket. But each has its own
    # lock and its own thread for callbacks.
    uses_twins = False
    # Kept on the class because module globals may be gone while the interpreter exits.
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(
        self, settings: Settings, keywords: Keywords, open_real_channel: OpenRealChannel
    ) -> None:
        self.on_event, self.on_connect = keywords.get("on_event"), keywords.get("on_connect")
        # The user's channel. It is stored only if on_connect is set, to be passed to that callback.
        self.channel: Any = None
        # The error that kept `open` from creating a Connection, if any.
        self.refusal: Exception | None = None
        self.is_closed = False
        self._settings = settings
        self._open_real_channel = open_real_channel
        self._service = _service.current()

    def open(self) -> None:
        """Makes or joins a connection. Never raises.

        On failure the error is kept in `refusal`, and each call then fails with its text.
        """
        service, opened = _service.current(), None
        try:
            opened = self._join_or_make(service)
        except (ValueError, RuntimeError) as error:
            self.refusal = error.with_traceback(None)
        if not opened:
            self.connection, self._service = None, service
        elif self.connection and self._service is service:
            # After a fork, several threads may reopen this handle at once. Another thread has
            # already done so, and the connection that this thread opened is not needed.
            opened[0].leave(opened[1])
        else:
            self.connection, self.member = opened
            self._service = service

    def _join_or_make(self, service: Service) -> tuple[Connection, Member]:
        plan = self._find_plan(service)
        sharing_key = (self._sharing_scope(), plan.sharing_key) if plan.is_shared else None
        if sharing_key and (joined := service.shared.join(sharing_key, self.uses_twins)):
            self.has_joined = True
            return joined
        made = Connection(service, self._settings, plan, self._open_real_channel, weakref.ref(self))
        member = Member(made)
        made.members.add(member)
        if sharing_key and not service.shared.offer(sharing_key, made):
            made.leave(member)
            return self._join_or_make(service)
        return made, member

    def _find_plan(self, service: Service) -> Plan:
        """Returns the Plan of a recent channel that had the same settings, or else a new one."""
        settings = self._settings
        if not settings.may_share:
            return Plan(service.core, settings, find_abilities(service))
        key = (settings.key(), service.core.environment())
        if not (plan := service.plans.get(key)):
            if len(service.plans) >= _MOST_PLANS_KEPT:
                service.plans.clear()
            plan = service.plans[key] = Plan(service.core, settings, find_abilities(service))
        return plan

    def _sharing_scope(self) -> object:
        """Returns a value that must be equal for two channels to share a connection."""
        return None

    def open_plain(self) -> Any:
        """Returns the channel that grpcio would have made without redial."""
        settings = self._settings
        return self._open_real_channel(
            settings.target, settings.options, settings.credentials
        ).channel

    def real_channel(self) -> RealChannel:
        """Returns the grpcio channel that would carry a call now, or a dummy if there is none."""
        if connection := self.own_connection():
            return self.member.carrier(connection.channels.current)
        if not self._unused_channel:
            self._unused_channel = self._open_real_channel("unix:/", [], None)
        return self._unused_channel

    def get_registered_call_handle(self, *_: object, **__: object) -> object:
        return REGISTERED_METHOD

    def own_connection(self) -> Connection | None:
        """Returns the connection, if any.

        In a forked child, this first replaces the connection inherited from the parent with a new
        one.
        """
        if self._service.is_inherited:
            _inherited.append(self.connection)
            if self.is_closed or self.refusal:
                self.connection, self._service = None, _service.current()
            else:
                self.open()
        return self.connection

    def start(self) -> None:
        """Begins to connect. Raises RuntimeError if the background thread cannot be started."""
        assert self.connection
        if not self.member.has_been_used:
            self.member.note_first_use()
        self.connection.start()

    def route(self, call: Call) -> RealChannel | Ending | None:
        """Returns the grpcio channel to send `call` on, or the status to end it with, or None.

        None means that the call now waits for a connection, and its `start` or `end` will be called
        later. If `open` could not create a Connection object, as with a bad target, the result is a
        status that says why.
        """
        if self._service.is_inherited:
            self.own_connection()
        if connection := self.connection:
            member = call.member = self.member
            if not member.has_been_used:
                member.note_first_use()
            return connection.route(call)
        code = UNAVAILABLE
        if isinstance(self.refusal, ForkError):
            code = grpc.StatusCode.FAILED_PRECONDITION.value[0]
        elif isinstance(self.refusal, UnusableChannelError):
            code = self.refusal.code.value[0]
        elif isinstance(self.refusal, ValueError):
            code = grpc.StatusCode.INVALID_ARGUMENT.value[0]
        return make_ending(code, f"redial: {self.refusal}", None, never_sent=True)

    def counters(self) -> Counters:
        connection = self.own_connection()
        return connection.counters() if connection else Counters()

    def target(self) -> bytes:
        return self._settings.target.encode(errors="replace")

    def check_connectivity_state(self, try_to_connect: bool | None = False, *_: object) -> int:
        connection = self.own_connection()
        if not connection or self.is_closed:
            return SHUTDOWN if self.is_closed else FAILED
        state = connection.state_for(self.member)
        if try_to_connect:
            with contextlib.suppress(RuntimeError):
                self.start()
        return state

    @contextlib.contextmanager
    def watching(self, watcher: Callable[[], object]) -> Iterator[None]:
        """Within this context, `watcher` is called on any thread when the connection changes."""
        connection = self.own_connection()
        try:
            if connection:
                connection.add_watcher(watcher)
            yield
        finally:
            if connection:
                connection.remove_watcher(watcher)

    def run_on_connect(self, job: Job) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def _in_on_connect(self, job: Job) -> Iterator[None]:
        """The context in which the user's on_connect callback runs.

        Other calls wait until on_connect has finished, but calls made in this context are sent at
        once. On exit, this tells redial's C++ library whether the callback succeeded or raised.
        """
        token = IN_ON_CONNECT.set((self.connection, job))
        code, message = grpc.StatusCode.OK, ""
        try:
            yield
        except BaseException as error:
            code = grpc.StatusCode.UNKNOWN
            message = traceback.format_exception_only(type(error), error)[-1].strip()
            if isinstance(error, (grpc.Call, grpc.aio.AioRpcError)):
                code, message = error.code(), error.details() or ""
        job.has_returned = True
        IN_ON_CONNECT.reset(token)
        job.answer(code=code.value[0], message=message)

    def __del__(self) -> None:
        if self._is_finalizing() or not self.connection:
            return
        if self._service.is_inherited:
            _inherited.append(self.connection)
        elif not self.is_closed:
            self.connection.leave_soon(self.member)


# The connections that a forked child has inherited. They are kept here so that they are never
# freed, because the threads that would close them do not exist in the child.
_inherited: list[Connection | None] = []
