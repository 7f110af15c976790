"""Puts redial in the place of grpcio's two functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import grpc

from ._log import warn_once
from ._open import ChannelOptions, open_like_grpcio
from ._open import insecure_channel as redial_insecure
from ._open import secure_channel as redial_secure


def install() -> None:
    """Makes grpc.insecure_channel and grpc.secure_channel open redial's channels.

    One that redial cannot serve is left to grpcio, with a warning. grpc.aio is not touched.
    """
    if hasattr(grpc.insecure_channel, "_is_redials"):
        return
    plain_insecure, plain_secure = grpc.insecure_channel, grpc.secure_channel

    @functools.wraps(plain_insecure)
    def insecure_channel(
        target: str,
        options: ChannelOptions = None,
        compression: grpc.Compression | None = None,
        **keywords: Any,
    ) -> grpc.Channel:
        if keywords:  # the caller knows that this is redial
            return redial_insecure(target, options, compression, **keywords)
        return _open(plain_insecure, target, (), options, compression)

    @functools.wraps(plain_secure)
    def secure_channel(
        target: str,
        credentials: grpc.ChannelCredentials,
        options: ChannelOptions = None,
        compression: grpc.Compression | None = None,
        **keywords: Any,
    ) -> grpc.Channel:
        if keywords or credentials is None:
            return redial_secure(target, credentials, options, compression, **keywords)
        return _open(plain_secure, target, (credentials,), options, compression)

    vars(insecure_channel)["_is_redials"] = True
    grpc.insecure_channel, grpc.secure_channel = insecure_channel, secure_channel


def _open(
    plain: Callable[..., grpc.Channel],
    target: str,
    credentials: tuple[grpc.ChannelCredentials, ...],
    options: ChannelOptions,
    compression: grpc.Compression | None,
) -> grpc.Channel:
    options = tuple(options or ())  # it may be read twice
    make_plain = functools.partial(plain, target, *credentials, options, compression)
    try:
        channel = open_like_grpcio(target, next(iter(credentials), None), options, compression, {})
        if channel.refusal:
            raise channel.refusal
    except (TypeError, ValueError, RuntimeError) as refusal:
        warn_once(f"leaving channels to grpcio: {refusal}")
        return make_plain()
    channel.make_substitute = make_plain
    return channel
