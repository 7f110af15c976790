"""The functions that open a channel."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Optional

import grpc

from . import _native
from ._channel import Channel
from ._opener import open_soon
from ._rendezvous import FORKED
from ._settings import Keywords, Settings
from ._types import ConnectError, Diagnosis, read_diagnosis

if TYPE_CHECKING:
    from typing_extensions import Unpack

ChannelOptions = Optional[Iterable[tuple[str, Any]]]
_CHECK_SIGNALS_EVERY = 0.1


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
    return open_like_grpcio(target, credentials, options, compression, keywords)


def secure_channel(
    target: str,
    credentials: grpc.ChannelCredentials,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """As grpc.secure_channel. Raises ValueError for credentials that redial cannot read."""
    if credentials is None:
        raise TypeError("credentials must be grpc.ChannelCredentials, not None")
    return open_like_grpcio(target, credentials, options, compression, keywords)


def connect(
    target: str,
    options: ChannelOptions = None,
    compression: grpc.Compression | None = None,
    *,
    credentials: grpc.ChannelCredentials | None = None,
    **keywords: Unpack[Keywords],
) -> grpc.Channel:
    """Blocks until the server answers. Raises ConnectError, or ValueError for a bad target."""
    channel = Channel(_as_text(target), Settings(credentials, options, compression, keywords))
    channel.open()
    if channel.refusal:
        raise channel.refusal
    try:
        while missing := channel.connection().wait(_CHECK_SIGNALS_EVERY):
            message, diagnosis = missing[0], read_diagnosis(missing[1])
            if diagnosis.stopped:
                raise ConnectError(message, diagnosis)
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
    settings = Settings(credentials, options, None, keywords)
    if _native.forked():
        raise RuntimeError(FORKED)
    outcomes: queue.SimpleQueue[Diagnosis | Exception] = queue.SimpleQueue()

    def examine() -> None:
        try:
            options = settings.options_with_credentials()
            outcomes.put(read_diagnosis(_native.check(_as_text(target), options)))
        except Exception as error:
            outcomes.put(error)

    threading.Thread(target=examine, daemon=True).start()  # so that this one can be interrupted
    outcome = outcomes.get()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def open_like_grpcio(
    target: str,
    credentials: grpc.ChannelCredentials | None,
    options: ChannelOptions,
    compression: grpc.Compression | None,
    keywords: Keywords,
) -> Channel:
    settings = Settings(credentials, options, compression, keywords)
    if not settings.uses_tls and not _native.forked():
        settings.options.set_plaintext()
    target = _native.spell_out(_as_text(target))
    channel = Channel(target, settings)
    # Only opening can judge keywords. Otherwise it is put off, as grpcio puts off its own work.
    if (
        not keywords
        and not _native.forked()
        and _native.prepare_to_open_later(target, settings.options)
    ):
        open_soon(channel)
        return channel
    channel.open()
    # grpcio's own arguments never raise, so a refusal that is not the target's is a keyword's.
    refusal = channel.refusal
    if keywords and isinstance(refusal, ValueError) and not str(refusal).startswith("target"):
        raise refusal
    return channel


def _as_text(target: str | bytes) -> str:
    if not isinstance(target, (str, bytes)):
        raise TypeError(f"target must be a str, not {type(target).__name__}")
    raw = target.encode(errors="replace") if isinstance(target, str) else target
    return raw.decode(errors="replace")
