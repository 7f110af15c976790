"""Manages the real grpcio channels of one connection, and reports their state to the C++ core.

Each channel gets its sockets from the core, through a numbered socket mutator. "The service" is the
one background thread that runs every connection (service.py).
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable

from .._compat.quirks import STUCK_IN_READY_AFTER
from .._compat.real_channel import CONNECTING, FAILED, IDLE, READY, OpenRealChannel, RealChannel
from .calls import STREAM_REMOVED, Call
from .channel_maker import ChannelMaker
from .member import Member
from .service import Service

# grpcio reports a change of state only to a thread that blocks on that one channel, so the state is
# polled instead. While a change is expected, the pause between polls is this share of the time
# since poll_soon() was last called. Polls thus start back to back, and then grow rarer.
_SHARE_OF_QUIET_TIME = 0.1
_SHORTEST_SLEEP = 0.001
_POLL_AT_LEAST_EVERY = 0.25
# The limit on periodic polls per second, for all connections together.
_POLLS_EACH_SECOND = 1000
# A channel is replaced if a poll of its state has not returned in this many seconds.
_POLL_IS_STUCK_AFTER = 1.0


class Channels:
    """The hidden grpcio channels that carry one connection's calls.

    The current channel takes new calls. grpcio cannot cut a channel's backoff short, but a new
    channel has no backoff. So a channel that has failed, or has lost its connection, is replaced
    ("retired"). A retired channel stays open until its calls have ended.

    A channel is not replaced if gRPC may have queued a call in it for the next connection. gRPC
    then redials on that channel ten times a second. These dials fail until redial's C++ library has
    a connected socket to hand to gRPC.

    Any thread may call `close`, `close_twins_of` and `all`. Only redial's service thread may call
    the other methods.
    """

    def __init__(
        self, service: Service, maker: ChannelMaker, open_real_channel: OpenRealChannel
    ) -> None:
        self._service = service
        self._maker = maker
        self._plan = maker.supervisor.plan
        self._open_real_channel = open_real_channel
        self._is_closed = False
        self.current = maker.make(open_real_channel)
        # This is `current` while new calls may be sent on it without waiting, and otherwise None.
        self.open: RealChannel | None = None
        # The replaced channels that are not closed yet, each with a deadline (math.inf for none). A
        # gRPC bug can leave a channel READY for ever after its socket has ended. If a channel is
        # still READY at its deadline, its unanswered calls are cancelled.
        self._retired: dict[RealChannel, float] = {}
        # The last state that was reported to the C++ core, and how many reports there have been.
        self.reported_state, self.times_reported = IDLE, 0
        # True if the channel has been asked to dial since `reported_state` last changed.
        self._is_woken = False
        self._wake_is_due = False
        # True if `reported_state` is READY but the connection seems to be lost, as when its socket
        # has closed. The next poll of the channel settles the question, and clears this flag.
        self._is_in_doubt = False
        self._poll_requested_at = 0.0
        self._poll_at = math.inf
        # When the poll that is under way on another thread began, or None if there is none.
        self._poll_began: float | None = None
        # A gRPC bug can leave a channel READY for ever after its socket has ended. While `current`
        # looks like that, this is the time at which to give up on the channel and replace it.
        # Otherwise this is math.inf.
        self._stuck_at = math.inf

    def wake(self, spent_mutator: int) -> None:
        """Makes the current channel dial, at the request of redial's C++ library.

        In some set-ups a channel may connect only once (ChannelsAreSingleUse in native/request.h
        says why). `spent_mutator` then identifies a channel that has already connected, by the
        number of its socket mutator. It is 0 if there is no such channel. If it identifies the
        current channel, a new channel takes over and dials.
        """
        # If the channel is READY, the request is out of date. The C++ library made the request
        # before it had heard that the channel was connected.
        if self.reported_state == READY:
            return
        is_spent = self.current.has_mutator(spent_mutator)
        is_at_rest = self.reported_state in (IDLE, FAILED) and not self._is_woken
        if is_spent or (is_at_rest and self._maker.has_new_certificates() and self._try_to_free()):
            self._replace()
        self._is_woken = self._wake_is_due = True
        self.poll_soon()

    def poll_soon(self) -> None:
        """Makes the next poll due now, because the channel's state may be about to change."""
        self._poll_requested_at = self._poll_at = time.monotonic()

    def note_loss(self, real_channel: RealChannel) -> None:
        """Handles a sign that `real_channel` can no longer send new calls.

        The socket may have ended, or the server may have sent a GOAWAY.
        """
        if real_channel is not self.current or self.reported_state != READY:
            return
        if self._try_to_free():
            return self._replace()
        self._is_in_doubt = True
        self.poll_soon()

    def note_new_dial(self, mutator: int) -> None:
        """Handles the news that a channel has dialled again while its last known state was READY.

        `mutator` identifies the channel: it is the serial number of the channel's socket mutator.
        The new dial shows that the old connection was lost. The channel may be READY again by the
        next poll, which would then miss the loss. So redial's C++ library is told now.
        """
        if self.current.has_mutator(mutator):
            self.note_loss(self.current)
        if self.current.has_mutator(mutator) and self.reported_state == READY:
            self._tell(CONNECTING)

    def follow(self) -> bool:
        """Polls the channel's state if a poll is due, and reports any change to the C++ core.

        Returns whether the state is expected to change again soon.
        """
        now = time.monotonic()
        if self.reported_state != READY or not self._maker.supervisor.has_ended():
            self._stuck_at = math.inf
        elif self._stuck_at == math.inf:
            self._stuck_at = now + STUCK_IN_READY_AFTER
            self.note_loss(self.current)
        if self._is_stuck(now):
            self._replace()
        if self._poll_began is None and now >= self._poll_at:
            self._poll(now)
        if self._retired:
            self._close_unused(now)
        return self._is_moving()

    def next_poll(self, now: float) -> float:
        """Returns the time at which `follow` should next be called."""
        # A poll is still running on another thread. At the next tick, `follow` checks whether that
        # poll is stuck.
        if self._poll_began is not None:
            return self.next_tick(now)
        return min(self._poll_at, self.next_tick(now)) if self._retired else self._poll_at

    def next_tick(self, now: float) -> float:
        """Returns the time of the next periodic poll. All connections use the same times."""
        period = max(_POLL_AT_LEAST_EVERY, len(self._service.listeners) / _POLLS_EACH_SECOND)
        return (now // period + 1) * period

    def run(self, real_channel: RealChannel, task: Callable[[], object]) -> None:
        """Runs a task that takes the channel's lock, on another thread if it might block."""
        self._service.run_on_thread(
            real_channel.locking_thread, task
        ) if real_channel.may_be_locked() else task()

    def may_have_socket(self) -> bool:
        """Whether a socket may still be open, so that a call could still be under way."""
        return (
            self.reported_state == READY
            or not self.current.mutator
            or self._maker.supervisor.ask("any_socket_is_open")
        )

    def kept_by_grpc(self) -> list[Call]:
        """Returns the unanswered calls that gRPC would queue for this channel's next connection."""
        calls = self.current.calls.copy()
        return [call for call in calls if call.stays_in_grpc and not call.has_heard()]

    def close(self) -> None:
        self._is_closed, self.open = True, None
        for real_channel in self.all():
            real_channel.close()

    def close_twins_of(self, member: Member) -> None:
        """Closes the grpcio channels that only `member`, one of the user's channels, has used.

        Each of them is a "twin": a duplicate of the current channel or of a retired one.
        """
        for real_channel in self.all():
            if twin := real_channel.twins.get(member):
                twin.close()
                real_channel.twins.pop(member, None)

    def all(self) -> list[RealChannel]:
        return [self.current, *self._retired.copy()]

    def _poll(self, now: float) -> None:
        real_channel, is_moving = self.current, self._is_moving()
        if not is_moving and not real_channel.calls and self._plan.supplies_sockets:
            # Skip the poll, which could only reveal a GOAWAY. With no calls running, gRPC closes
            # the socket on a GOAWAY, and redial notices a closed socket without asking grpcio.
            return self._schedule_poll(now)
        wakes, self._wake_is_due = self._wake_is_due, False
        if real_channel.may_be_locked():
            self._poll_began = now
            return self._poll_on_thread(wakes, may_pause=is_moving)
        may_pause = is_moving and self._service.take_pause()
        state = _read_state(real_channel, self.reported_state, wakes, may_pause)
        if not self._is_closed:
            self._follow_state(state)
            self._end_poll(now)

    def _poll_on_thread(self, wakes: bool, may_pause: bool) -> None:
        """Polls on the channel's own thread, which may block for ever on the channel's lock."""
        real_channel, last_state = self.current, self.reported_state
        times_reported = self.times_reported

        def read() -> None:
            state = _read_state(real_channel, last_state, wakes, may_pause)
            self._service.post_quietly(finish, state)
            self._service.post(self._service.update_soon, self._maker.supervisor.number)

        def finish(state: int) -> None:
            if real_channel is not self.current or self._poll_began is None or self._is_closed:
                return
            began, self._poll_began = self._poll_began, None
            # If the service thread has recorded a change of state meanwhile, as `note_new_dial`
            # does, then `state` is out of date.
            if times_reported == self.times_reported:
                self._follow_state(state)
            self._end_poll(began)

        self._service.run_on_thread(real_channel.locking_thread, read)

    def _end_poll(self, began: float) -> None:
        """Schedules the next poll, unless `poll_soon` has asked for one since this poll `began`."""
        if self._poll_requested_at <= began:
            self._is_in_doubt = False
            self._schedule_poll(time.monotonic())

    def _follow_state(self, state: int) -> None:
        state = min(state, FAILED)  # the core has no state for a channel that is shut down
        if self.reported_state == READY and state != READY and self._try_to_free():
            return self._replace()
        self._tell(state)
        if state == FAILED and self._try_to_free():
            self._replace()

    def _schedule_poll(self, now: float) -> None:
        if self._is_moving():
            pause = (now - self._poll_requested_at) * _SHARE_OF_QUIET_TIME
            self._poll_at = (
                min(self.next_tick(now), now + pause) if pause > _SHORTEST_SLEEP else now
            )
        elif self.reported_state == READY:
            self._poll_at = self.next_tick(now)
        else:
            self._poll_at = math.inf

    def _tell(self, state: int) -> None:
        if state == self.reported_state:
            return
        answered = self.reported_state == READY and self.current.answered_at > 0
        if READY in (state, self.reported_state):
            self.current.answered_at = 0.0
        self.reported_state, self._is_woken, self.open = state, False, None
        self.times_reported += 1
        self._is_in_doubt = False
        self._stuck_at = math.inf
        self._maker.supervisor.set_state(state, answered)

    def _is_moving(self) -> bool:
        """Whether the state is expected to change soon, so that it should be polled often."""
        if self.reported_state == READY:
            return self._is_in_doubt or self._stuck_at < math.inf
        return self.reported_state != IDLE or self._is_woken

    def _is_stuck(self, now: float) -> bool:
        if not self._is_moving():
            return False
        if self._poll_began is not None and now > self._poll_began + _POLL_IS_STUCK_AFTER:
            return not self.kept_by_grpc()
        return self._plan.is_replaceable and now > self._stuck_at

    def _try_to_free(self) -> bool:
        """Keeps new calls off the current channel, and returns whether it may be replaced."""
        # `self.open` is cleared before kept_by_grpc() runs. If another thread is adding a call,
        # then either kept_by_grpc() sees that call, or that thread sees None and backs out.
        self.open = None
        return self._plan.is_replaceable and not self.kept_by_grpc()

    def _replace(self) -> None:
        # Reporting IDLE below makes redial's C++ library connect a new socket, which only the
        # newest channel may take. So the new channel is made first, or the old one could take it.
        fresh = self._maker.make(self._open_real_channel)
        self._retired[self.current] = self._stuck_at
        self._tell(IDLE)
        self.current, self.open, self._poll_began = fresh, None, None
        self._is_woken = self._wake_is_due = False
        if self._is_closed:
            fresh.close()

    def _close_unused(self, now: float) -> None:
        for real_channel, stuck_at in list(self._retired.items()):
            if real_channel.is_unused():
                del self._retired[real_channel]
                for one in real_channel.with_twins():
                    self.run(one, one.close)
            elif now > stuck_at:
                self._retired[real_channel] = math.inf
                self.run(real_channel, functools.partial(_cancel_calls_if_stuck, real_channel))


def _read_state(real_channel: RealChannel, last_state: int, wakes: bool, may_pause: bool) -> int:
    """Returns the channel's state, after asking it to dial if `wakes` is set.

    With `may_pause`, this blocks for a moment to let the state change.
    """
    if wakes:
        real_channel.state(wake=True)
    return real_channel.await_settling(last_state) if may_pause else real_channel.state()


def _cancel_calls_if_stuck(retired: RealChannel) -> None:
    """Cancels the unanswered calls of a replaced channel, if the channel is still READY.

    The caller runs this a while after the channel's socket has ended. By then the channel should
    have left READY. If it has not, it has hit a gRPC bug that keeps it READY for ever, and its
    calls would hang.
    """
    for call in retired.calls.copy() if retired.state() == READY else ():
        if not call.has_heard():
            call.cancel_in_grpc(STREAM_REMOVED)
