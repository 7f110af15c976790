"""The two classes behind grpcio's channels, which install() hooks and redial makes its own from.

Tracing tools wrap grpc.insecure_channel and its fellows. Working beneath those functions, redial
leaves each tool to see the program's channels, and none of its own.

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

# The module of each.
BLOCKING, ASYNCIO = "grpc._channel", "grpc.aio._channel"


@functools.cache
def channel_class(module: str) -> Any:
    return importlib.import_module(module).Channel


@functools.cache
def plain_initializer(module: str) -> Any:
    """The class's own __init__, as it was when this was first asked."""
    return inspect.unwrap(channel_class(module).__init__)


def open_plain(
    module: str, target: str, options: Any, credentials: grpc.ChannelCredentials | None, *rest: Any
) -> Any:
    """A channel of grpcio's own. `rest` is its compression and, for asyncio, its interceptors."""
    channel, initialize = object.__new__(channel_class(module)), plain_initializer(module)
    initialize(channel, target, options, credentials and credentials._credentials, *rest)
    return channel
