"""Chooses how channels are opened: with redial's C++ library (the "core"), or without it.

A driver is a module with `open_channel` and `Opening`. There is one for each kind of channel,
blocking or asyncio, in _compat and in _without_core. The latter use only grpcio's public API.
"""

from __future__ import annotations

import functools
import sys
from types import ModuleType

import grpc

from ._base.log import format_from_environment, warn_once

_has_warned = False


@functools.cache
def why_no_core() -> str | None:
    """Returns the reason why the C++ core cannot be loaded, or None if it has loaded."""
    if sys.platform != "linux":
        return "its core runs only on Linux"
    try:
        from ._supervised import service  # noqa: F401
    except OSError as error:
        return f"its core cannot be loaded ({error})"
    return None


@functools.cache
def why_unsupervised(is_asyncio: bool = False) -> str | None:
    """Returns why redial's C++ library cannot manage this kind of channel, or None if it can."""
    # An asyncio channel uses blocking channels for its probes and self-test, so it can be
    # supervised only if blocking channels can.
    if reason := why_unsupervised() if is_asyncio else why_no_core():
        return reason
    try:
        _import_supervised(is_asyncio).check_grpcio()
    except Exception as error:
        kind = "asyncio channels" if is_asyncio else "channels"
        return f"it cannot work inside the {kind} of grpcio {grpc.__version__} ({error!r})"
    return None


@functools.cache
def load(is_asyncio: bool = False) -> ModuleType:
    """Returns the module that implements redial's blocking or asyncio channels.

    The normal implementation needs redial's C++ library and some of grpcio's private names. If it
    cannot run, this warns once and returns a fallback that uses only grpcio's public API.
    """
    if not (reason := why_unsupervised(is_asyncio)):
        return _import_supervised(is_asyncio)
    _warn(reason)
    from ._without_core import aio_channel, blocking_channel

    return aio_channel if is_asyncio else blocking_channel


def require_core(what: str) -> None:
    if reason := why_unsupervised():
        raise RuntimeError(f"{what} needs redial's core, but {reason}.")


def _import_supervised(is_asyncio: bool) -> ModuleType:
    if is_asyncio:
        from ._compat import aio_channel

        return aio_channel
    from ._compat import blocking_channel

    return blocking_channel


def _warn(reason: str) -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        warn_once(
            f"running without its core, because {reason}. Calls still wait for their server. But "
            "failures are not explained, recovery is slower, a dead peer is not noticed, and there "
            "are no events, on_connect, health checks, counters or proxies of redial's own.",
            format_from_environment(),
        )
