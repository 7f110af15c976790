"""The functions for blocking channels."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import grpc

from . import _open, _service
from ._check import Check
from ._handle import Handle
from ._inner import Inner
from ._settings import ChannelOptions, Keywords, Settings, TakeOver
from ._threads import Signal
from ._types import Counters, Diagnosis, read_diagnosis

if TYPE_CHECKING:
    from typing_extensions import Unpack


def insecure_channel(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """As grpc.insecure_channel, and like it this never blocks. Calls wait for the server.

    With a bad target they fail, and say what is wrong. A bad keyword raises at once.
    """
    return open_channel(target, credentials, options, compression, keywords)


def secure_channel(
    target: str,
    credentials: grpc.ChannelCredentials,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """As grpc.secure_channel, with any of grpcio's credentials."""
    if credentials is None:
        raise TypeError("credentials must be grpc.ChannelCredentials, not None")
    return open_channel(target, credentials, options, compression, keywords)


def connect(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """Blocks until the server answers. Raises ConnectError, or ValueError for a bad target."""
    settings = Settings(target, credentials, options, keywords, compression)
    if not (kind := _open.load("_blocking")):
        return _connect_plain(settings, keywords.get("timeout", _open.PLAIN_TIMEOUT))
    handle = kind.BlockingHandle(settings, keywords)
    channel = kind.Channel(handle)
    try:
        is_over, changed = _open.start(handle), Signal()
        with handle.watching(changed.set):
            while not is_over():
                changed.wait()
        _open.raise_unless_ready(handle)
    except BaseException:
        channel.close()
        raise
    return channel


def check(
    target: str,
    options: ChannelOptions = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> Diagnosis:
    """Examines each address once. A server that is down is a diagnosis, not an error."""
    examination, done = Check(Settings(target, credentials, options, keywords)), Signal()
    examination.start(done.set)
    done.wait()
    return read_diagnosis(examination.result)


def counters(channel: grpc.Channel | grpc.aio.Channel) -> Counters | None:
    """Of a channel of redial's, also through grpc.intercept_channel. None for a plain one."""
    if not isinstance(channel, (grpc.Channel, grpc.aio.Channel)):
        raise TypeError(
            f"channel must be a grpc.Channel or a grpc.aio.Channel, not {type(channel).__name__}"
        )
    inside: Any = channel
    while isinstance(inside, (grpc.Channel, grpc.aio.Channel)):
        inside = getattr(inside, "_channel", None)
    return inside.counters() if isinstance(inside, Handle) else None


def prometheus_text() -> str:
    """The counters of all of this process's channels, by target, in Prometheus's text format."""
    return str(_service.current().core.ask("metrics"))


def open_channel(
    target: str,
    credentials: grpc.ChannelCredentials | None,
    options: ChannelOptions,
    compression: grpc.Compression | None,
    keywords: Keywords,
    take_over: TakeOver | None = None,
    blank: Any = None,
) -> grpc.Channel:
    """The last two are for install()."""
    settings = Settings(target, credentials, options, keywords, compression, True, take_over)
    open_inner = functools.partial(Inner.open, compression=compression)

    def make_plain() -> grpc.Channel:
        return open_inner(target, settings.options, credentials).channel

    if not (kind := _open.load("_blocking")):
        has_settings = keywords or _open.forbids_plain(target)
        return _open.open_plain(settings, open_inner) if has_settings else make_plain()
    handle = kind.BlockingHandle(settings, keywords)
    return _open.open_like_grpcio(handle, kind.Channel, keywords, make_plain, blank)


def _connect_plain(settings: Settings, timeout: float) -> grpc.Channel:
    channel = _open.open_plain(
        settings, functools.partial(Inner.open, compression=settings.compression)
    )
    try:
        grpc.channel_ready_future(channel).result(timeout)
    except grpc.FutureTimeoutError:
        channel.close()
        raise _open.plain_timed_out(settings.target, timeout) from None
    return channel
