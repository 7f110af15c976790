"""Gives access to grpcio's two Channel classes, blocking and asyncio.

install() hooks their constructors, and redial makes its real channels from them. Tracing tools wrap
grpc.insecure_channel and the similar functions. Because redial works beneath those functions, such
a tool sees the program's channels and none of redial's internal ones.

Relies on: the Channel classes of grpc._channel and grpc.aio._channel, and their parameters.
Shown by: tests/python/install_test.py.
Can go: when grpcio has a public way to replace the channels that it makes.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any

import grpc

# The modules that define the two Channel classes.
BLOCKING, ASYNCIO = "grpc._channel", "grpc.aio._channel"


@functools.cache
def channel_class(module: str) -> Any:
    return importlib.import_module(module).Channel


@functools.cache
def plain_initializer(module: str) -> Any:
    """Returns the Channel class's original __init__.

    The result is cached, because redial.install() or another tool may monkeypatch __init__ later.
    """
    return inspect.unwrap(channel_class(module).__init__)


def open_plain(
    module: str, target: str, options: Any, credentials: grpc.ChannelCredentials | None, *rest: Any
) -> Any:
    """Returns a plain grpcio channel. `rest` is its compression and, for asyncio, interceptors."""
    channel, initialize = object.__new__(channel_class(module)), plain_initializer(module)
    initialize(channel, target, options, credentials and credentials._credentials, *rest)
    return channel
