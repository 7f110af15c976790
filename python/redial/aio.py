"""redial for asyncio. The channels are grpc.aio's, and nothing here blocks the event loop."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import grpc

from . import _open
from ._aio_inner import AioInner, call_on
from ._check import Check
from ._settings import ChannelOptions, Keywords, Settings, TakeOver
from ._types import Diagnosis, read_diagnosis

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["check", "connect", "insecure_channel", "secure_channel"]


def insecure_channel(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """As grpc.aio.insecure_channel. Calls wait for the server."""
    return _open_channel(target, credentials, options, compression, interceptors, keywords)


def secure_channel(
    target: str,
    credentials: grpc.ChannelCredentials,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    interceptors: Sequence[grpc.aio.ClientInterceptor] | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.aio.Channel:
    """As grpc.aio.secure_channel, with any of grpcio's credentials."""
    if credentials is None:
        raise TypeError("credentials must be grpc.ChannelCredentials, not None")
    return _open_channel(target, credentials, options, compression, interceptors, keywords)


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
    settings = Settings(target, credentials, options, keywords, compression)
    if not (kind := _open.load("_aio_channel")):
        return await _connect_plain(
            settings, interceptors, keywords.get("timeout", _open.PLAIN_TIMEOUT)
        )
    handle = kind.AioHandle(settings, keywords, interceptors)
    is_over = _open.start(handle)
    channel = kind.Channel(handle)
    try:
        await handle.until(is_over)
        _open.raise_unless_ready(handle)
    except BaseException:
        await channel.close()
        raise
    return channel


async def check(
    target: str,
    options: ChannelOptions = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> Diagnosis:
    """Examines each address once. A server that is down is a diagnosis, not an error."""
    examination = Check(Settings(target, credentials, options, keywords))
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    examination.start(functools.partial(call_on, loop, done.set))
    await done.wait()
    return read_diagnosis(examination.result)


def _open_channel(
    target: str,
    credentials: grpc.ChannelCredentials | None,
    options: ChannelOptions,
    compression: grpc.Compression | None,
    interceptors: Sequence[Any] | None,
    keywords: Keywords,
    take_over: TakeOver | None = None,
    blank: Any = None,
) -> grpc.aio.Channel:
    """The last two are for install()."""
    settings = Settings(target, credentials, options, keywords, compression, True, take_over)
    interceptors = None if interceptors is None else tuple(interceptors)
    open_inner = functools.partial(AioInner.open_on, None, compression, interceptors)

    def make_plain() -> grpc.aio.Channel:
        return open_inner(target, settings.options, credentials).channel

    if not (kind := _open.load("_aio_channel")):
        has_settings = keywords or _open.forbids_plain(target)
        return _open.open_plain(settings, open_inner) if has_settings else make_plain()
    handle = kind.AioHandle(settings, keywords, interceptors)
    return _open.open_like_grpcio(handle, kind.Channel, keywords, make_plain, blank)


async def _connect_plain(
    settings: Settings, interceptors: Sequence[Any] | None, timeout: float
) -> grpc.aio.Channel:
    channel = _open.open_plain(
        settings, functools.partial(AioInner.open_on, None, settings.compression, interceptors)
    )
    try:
        await asyncio.wait_for(channel.channel_ready(), timeout)
    except asyncio.TimeoutError:
        await channel.close()
        raise _open.plain_timed_out(settings.target, timeout) from None
    return channel
