"""The two classes behind grpcio's channels, which install() hooks and redial makes its own from.

Tracing tools wrap grpc.insecure_channel and its fellows. Working beneath those functions, redial
leaves each tool to see the program's channels, and none of its own.
"""

from __future__ import annotations

import importlib
import inspect
from typing import Any

import grpc

# The module of each.
BLOCKING, ASYNCIO = "grpc._channel", "grpc.aio._channel"


def channel_class(module: str) -> Any:
    return importlib.import_module(module).Channel


def open_plain(
    module: str, target: str, options: Any, credentials: grpc.ChannelCredentials | None, *rest: Any
) -> Any:
    """A channel of grpcio's own. `rest` is its compression and, for asyncio, its interceptors."""
    kind = channel_class(module)
    channel, initialize = object.__new__(kind), inspect.unwrap(kind.__init__)
    initialize(channel, target, options, credentials and credentials._credentials, *rest)
    return channel
