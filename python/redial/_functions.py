"""The functions for blocking channels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import grpc

from . import _drivers
from ._base.groups import Group, Opening, read_targets
from ._base.settings import ChannelOptions, Keywords, Settings
from ._base.threads import Signal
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

    If the target is bad, each call fails and says what is wrong. A bad keyword raises at once.
    """
    settings = Settings(target, credentials, options, keywords, compression, like_grpcio=True)
    return _drivers.load().open_channel(settings, keywords)


def secure_channel(
    target: str,
    credentials: grpc.ChannelCredentials,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """As grpc.secure_channel. Every kind of grpc.ChannelCredentials is accepted."""
    if credentials is None:
        raise TypeError("credentials must be grpc.ChannelCredentials, not None")
    return insecure_channel(target, options, compression, credentials=credentials, **keywords)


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
    return _connect([settings], keywords, needs_all=True, lists_targets=False)[0]


def connect_all(
    targets: Iterable[str],
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> list[grpc.Channel]:
    """Connects to all targets at once, under one `timeout`. Returns their channels in order.

    If any target does not connect, all the channels are closed and ConnectError is raised. Its
    `diagnoses` has an entry for each target that did not connect.
    """
    options = list(options or ())
    everything = [
        Settings(target, credentials, options, keywords, compression)
        for target in read_targets(targets, needs_one=False)
    ]
    return _connect(everything, keywords, needs_all=True)


def connect_any(
    targets: Iterable[str],
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """Dials every target, and returns the channel of the first in the list that is ready.

    The others are closed. If none is ready, ConnectError.diagnoses says why for each.
    """
    options = list(options or ())
    everything = [
        Settings(target, credentials, options, keywords, compression)
        for target in read_targets(targets, needs_one=True)
    ]
    return _connect(everything, keywords, needs_all=False)[0]


def check(
    target: str,
    options: ChannelOptions = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> Diagnosis:
    """Examines each address once, and returns a Diagnosis. Does not raise if the server is down."""
    _drivers.require_core("redial.check")
    from ._supervised.check import Check

    examination, done = Check(Settings(target, credentials, options, keywords)), Signal()
    examination.start(done.set)
    done.wait()
    return read_diagnosis(examination.result)


def counters(channel: grpc.Channel | grpc.aio.Channel) -> Counters | None:
    """Returns the counters of a redial channel, even one wrapped by grpc.intercept_channel.

    Returns None for a plain channel, or if redial is running without its C++ core.
    """
    if not isinstance(channel, (grpc.Channel, grpc.aio.Channel)):
        raise TypeError(
            f"channel must be a grpc.Channel or a grpc.aio.Channel, not {type(channel).__name__}"
        )
    if _drivers.why_no_core():
        return None
    from ._supervised.handle import Handle

    inside: Any = channel
    while isinstance(inside, (grpc.Channel, grpc.aio.Channel)):
        inside = getattr(inside, "_channel", None)
    return inside.counters() if isinstance(inside, Handle) else None


def prometheus_text() -> str:
    """The counters of all of this process's channels, by target, in Prometheus's text format."""
    if _drivers.why_no_core():
        return ""
    from ._supervised import service

    return str(service.current().core.ask("metrics"))


def _connect(
    everything: list[Settings], keywords: Keywords, needs_all: bool, lists_targets: bool = True
) -> list[grpc.Channel]:
    openings: list[Opening] = []
    kept: set[Opening] = set()
    try:
        openings.extend(_drivers.load().Opening(settings, keywords) for settings in everything)
        group = Group(openings, needs_all)
        group.wait()
        if not (chosen := group.chosen()) and openings:
            raise group.make_error(lists_targets)
        kept.update(chosen)
        return [one.channel for one in chosen]
    finally:
        for one in openings:
            if one not in kept:
                one.channel.close()
