"""redial for asyncio. The channels are grpc.aio's, and nothing here blocks the event loop."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import grpc

from . import _drivers
from ._base.groups import Group, Opening, read_targets
from ._base.settings import ChannelOptions, Keywords, Settings
from ._base.threads import call_on
from ._retry import aio_retry as retry
from ._types import Diagnosis, read_diagnosis

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "check",
    "connect",
    "connect_all",
    "connect_any",
    "insecure_channel",
    "retry",
    "secure_channel",
]


def insecure_channel(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """Like grpc.aio.insecure_channel, but calls wait for the server to become reachable."""
    settings = Settings(
        target, credentials, options, keywords, compression, interceptors, like_grpcio=True
    )
    return _drivers.load(is_asyncio=True).open_channel(settings, keywords)


def secure_channel(
    target: str,
    credentials: grpc.ChannelCredentials,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """Like grpc.aio.secure_channel, but calls wait for the server to become reachable."""
    if credentials is None:
        raise TypeError("credentials must be grpc.ChannelCredentials, not None")
    return insecure_channel(
        target, options, compression, interceptors, credentials=credentials, **keywords
    )


async def connect(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """Waits until the server answers. Raises ConnectError, or ValueError for a bad target."""
    settings = Settings(target, credentials, options, keywords, compression, interceptors)
    return (await _connect([settings], keywords, needs_all=True, lists_targets=False))[0]


async def connect_all(
    targets: Iterable[str],
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> list[grpc.aio.Channel]:
    """As redial.connect_all."""
    options = list(options or ())
    everything = [
        Settings(target, credentials, options, keywords, compression, interceptors)
        for target in read_targets(targets, needs_one=False)
    ]
    return await _connect(everything, keywords, needs_all=True)


async def connect_any(
    targets: Iterable[str],
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """As redial.connect_any."""
    options = list(options or ())
    everything = [
        Settings(target, credentials, options, keywords, compression, interceptors)
        for target in read_targets(targets, needs_one=True)
    ]
    return (await _connect(everything, keywords, needs_all=False))[0]


async def check(
    target: str,
    options: ChannelOptions = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> Diagnosis:
    """Examines each address once, and returns a Diagnosis. Does not raise if the server is down."""
    _drivers.require_core("redial.aio.check")
    from ._supervised.check import Check

    examination = Check(Settings(target, credentials, options, keywords))
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    examination.start(functools.partial(call_on, loop, done.set))
    await done.wait()
    return read_diagnosis(examination.result)


async def _connect(
    everything: list[Settings], keywords: Keywords, needs_all: bool, lists_targets: bool = True
) -> list[grpc.aio.Channel]:
    driver = _drivers.load(is_asyncio=True)
    openings: list[Opening] = []
    kept: set[Opening] = set()
    try:
        openings.extend(driver.Opening(settings, keywords) for settings in everything)
        group = Group(openings, needs_all)
        await group.wait_async()
        if not (chosen := group.chosen()) and openings:
            raise group.make_error(lists_targets)
        kept.update(chosen)
        return [one.channel for one in chosen]
    finally:
        await asyncio.gather(*(one.channel.close() for one in openings if one not in kept))
