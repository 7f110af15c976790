"""Reads the private fields of grpcio's credentials, only to improve diagnoses.

Credentials that cannot be read are used unchanged.

Relies on: the private fields of cygrpc's credentials. If they change, only the particulars of a
TLS diagnosis are lost.
Shown by: tests/python/causes_test.py and tests/python/misuse_test.py.
Can go: when grpcio's credentials can be read through a public interface.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

from .._types import Tls


def read_tls(credentials: grpc.ChannelCredentials) -> Tls | None:
    """Returns the certificates and key inside `credentials`, or None if they cannot be read.

    Only the result of grpc.ssl_channel_credentials can be read, with a PEM key or no key.
    """
    try:
        inner = credentials._credentials
        while _kind(inner) == "CompositeChannelCredentials":
            inner = inner._channel_credentials
        roots = inner._pem_root_certificates
        if roots == b"" or getattr(inner, "_private_key_signer", None):
            return None
        chain, key = inner._certificate_chain or b"", inner._private_key or b""
        return Tls(ca_pem=roots or b"", cert_pem=chain, key_pem=key)
    except AttributeError:
        return None


@functools.cache
def default_roots_file() -> str:
    """Returns the path of the root certificates that grpcio trusts by default, or else ""."""
    bundle = Path(grpc.__file__).parent / "_cython/_credentials/roots.pem"
    paths = (os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", ""), str(bundle))
    return next(filter(os.path.isfile, paths), "")


class TimedPlugin:
    """Wraps a metadata plugin, and records when it is called and when it answers.

    gRPC does not otherwise show that a call is waiting for its credentials.
    """

    def __init__(self, plugin: Callable[..., object]) -> None:
        self._plugin = plugin
        self._asked_at = self._answered_at = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plugin, name)

    def __call__(self, url: bytes, method: bytes, callback: Callable[..., object]) -> object:
        def answer(*arguments: object) -> object:
            self._answered_at = time.monotonic()
            return callback(*arguments)

        self._asked_at = time.monotonic()
        return self._plugin(url, method, answer)

    def is_stuck_since(self, moment: float) -> bool:
        """Whether the plugin has been called since `moment`, and has not answered since then."""
        return self._answered_at < moment <= self._asked_at


def with_timed_plugins(inner: Any, timed: list[TimedPlugin]) -> Any:
    """Returns cygrpc's credentials `inner` with each metadata plugin wrapped in a TimedPlugin.

    `inner` may be channel credentials or call credentials. The new wrappers are appended to
    `timed`.
    """
    try:
        if _kind(inner) == "MetadataPluginCallCredentials":
            timed.append(TimedPlugin(inner._metadata_plugin))
            return type(inner)(timed[-1], inner._name)
        if not _kind(inner).startswith("Composite"):
            return inner
        parts = tuple(with_timed_plugins(one, timed) for one in inner._call_credentialses)
        if _kind(inner) == "CompositeCallCredentials":
            return type(inner)(parts)
        return type(inner)(parts, with_timed_plugins(inner._channel_credentials, timed))
    except (AttributeError, TypeError):
        return inner


def _kind(value: object) -> str:
    return type(value).__name__
