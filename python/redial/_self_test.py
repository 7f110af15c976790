"""Whether this grpcio, on this kernel, takes the sockets that redial connects."""

from __future__ import annotations

import os
import time

from ._inner import FAILED, Inner, Pointer
from ._log import warn_once
from ._service import Service
from ._threads import Signal, start_thread

_PATIENCE = 5.0
_PATIENCE_AFTER_FORK = 1.5
# Until its backoff ends, an old gRPC keeps a failed channel, and cannot restart in a child.
_CHANNEL_LINGERS_FOR = 0.15
_FORKED = (
    "grpcio does not work in this process, which was forked while its parent was using gRPC. Fork "
    "before the first channel is made, or start the process with multiprocessing's spawn."
)


class ForkError(RuntimeError):
    pass


def can_hand_off(service: Service) -> bool:
    """It takes a few milliseconds, once. Raises ForkError where grpcio would hang."""
    if service.hand_off_works is None:
        service.hand_off_works = _test_in_child(service) if service.is_forked else _test(service)
        if service.hand_off_works is False:
            warn_once(
                "redial cannot give this grpcio its sockets, so gRPC dials for itself. Calls still "
                "wait, but gRPC's own retries run beneath the backoff, it may dial a name's old "
                "address, and a dead peer is not noticed."
            )
    if isinstance(service.hand_off_works, Exception):
        raise ForkError(_FORKED)
    return service.hand_off_works


def _test(service: Service) -> bool:
    """The mutator refuses the dial. If it is not called, the kernel does."""
    test = service.core.ask("test_hand_off")
    options = [
        ("grpc.socket_mutator", Pointer(test["mutator"])),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
    ]
    try:
        inner = Inner.open(test["uri"], options, None)
    except (TypeError, ValueError):
        return False
    deadline = time.monotonic() + _PATIENCE
    while (state := inner.state(wake=True)) < FAILED and time.monotonic() < deadline:
        inner.wait(state, deadline - time.monotonic())
    if service.is_forked:
        inner.wait(state)  # which ends only if gRPC's timers run
    inner.close()
    service.may_fork_at = time.monotonic() + _CHANNEL_LINGERS_FOR
    return bool(service.core.ask("test_hand_off")["works"])


def _test_in_child(service: Service) -> bool | Exception:
    # Without its fork handlers, gRPC can abort as well as hang.
    support = os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "").lower()
    if service.inherited_channels and support in ("0", "false", "no"):
        return ForkError()
    results: list[bool] = []
    done = Signal()

    def run() -> None:
        results.append(_test(service))
        done.set()

    service.core.ask("version")  # so that a failure to load it is raised here
    start_thread("self-test", run)
    return results[0] if done.wait(_PATIENCE_AFTER_FORK) else ForkError()
