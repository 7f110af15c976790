"""Tests whether this grpcio calls a socket mutator, and lets channels with one share a socket."""

from __future__ import annotations

import os
import time

from .._base.threads import Signal, start_thread
from .._compat.quirks import FAILED_CHANNEL_LINGERS_FOR
from .._compat.real_channel import FAILED, BlockingRealChannel, Pointer
from .plan import Abilities
from .service import Service

_PATIENCE = 5.0
_PATIENCE_AFTER_FORK = 1.5
# The shortest reconnect backoff that gRPC accepts.
_BACKOFF_MS = 100
_FORKED = (
    "grpcio does not work in this process, which was forked while its parent was using gRPC. Fork "
    "before the first channel is made, or start the process with multiprocessing's spawn."
)


class ForkError(RuntimeError):
    """grpcio does not work in this process, which was forked while its parent was using gRPC."""


def find_abilities(service: Service) -> Abilities:
    """Returns the self-test's result. The first call runs the test, in a few milliseconds.

    Raises ForkError in a forked child where grpcio would hang.
    """
    if service.abilities is None:
        service.abilities = _test_in_child(service) if service.is_forked else _test(service)
    if isinstance(service.abilities, Exception):
        raise ForkError(_FORKED)
    return service.abilities


def _test(service: Service) -> Abilities:
    """Asks three channels with one mutator to dial, and counts how often gRPC calls the mutator.

    The mutator makes each dial fail. If gRPC never calls the mutator, the dial still fails, because
    the address is unreachable.

    The count also shows whether channels with equal arguments share a subchannel. The first two
    channels have equal arguments, so if they share, only the first dials. We cannot wait for the
    second channel to fail, because an old gRPC reports that only after a backoff. So we wait for
    the third channel, which shares with no other and is asked last. By then any dial by the second
    channel has happened. Two dials in all therefore mean that the first two channels share.
    """
    test = service.core.ask("test_hand_off")
    options = [
        ("grpc.socket_mutator", Pointer(test["mutator"])),
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", _BACKOFF_MS),
    ]
    unshared = [*options, ("grpc.use_local_subchannel_pool", 1)]
    try:
        first, second, third = (
            BlockingRealChannel.open(test["uri"], one, None) for one in (options, options, unshared)
        )
    except (TypeError, ValueError):
        return Abilities()
    began = time.monotonic()
    _await_failure(first, began + _PATIENCE)
    second.state(wake=True)
    _await_failure(third, began + _PATIENCE)
    dials = service.core.ask("test_hand_off")["dials"] - test["dials"]
    may_have_redialled = time.monotonic() - began > _BACKOFF_MS / 2000
    if service.is_forked:
        # This wait hangs unless gRPC's timers survived the fork. `_test_in_child` detects the hang.
        first.wait(FAILED)
    for real_channel in (first, second, third):
        real_channel.close()
    service.may_fork_at = time.monotonic() + FAILED_CHANNEL_LINGERS_FOR
    return Abilities(dials > 0, dials == 2 or (dials > 2 and may_have_redialled))


def _await_failure(real_channel: BlockingRealChannel, deadline: float) -> None:
    while (state := real_channel.state(wake=True)) < FAILED and time.monotonic() < deadline:
        real_channel.wait(state, deadline - time.monotonic())


def _test_in_child(service: Service) -> Abilities | Exception:
    # Without its fork handlers, gRPC can abort as well as hang.
    support = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower()
    if service.inherited_channels and support in ("0", "false", "no"):
        return ForkError()
    results: list[Abilities] = []
    done = Signal()

    def run() -> None:
        results.append(_test(service))
        done.set()

    # This loads the C++ core now, so that a failure to load it is raised on the calling thread.
    service.core.environment()
    start_thread("self-test", run)
    return results[0] if done.wait(_PATIENCE_AFTER_FORK) else ForkError()
