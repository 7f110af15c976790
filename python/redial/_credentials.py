"""Reads grpcio's credentials objects, which have no public way to be read."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import grpc

from . import _native
from ._types import Tls

# Each of these keeps a pool of threads, so a call does not make its own.
_converted: WeakKeyDictionary[Any, _native.CallCredentials] = WeakKeyDictionary()


def read_channel_credentials(credentials: grpc.ChannelCredentials) -> tuple[Tls, list[Any]]:
    """The TLS settings, and the metadata plugins. Raises rather than leave any part out."""
    if not isinstance(credentials, grpc.ChannelCredentials):
        raise TypeError(f"credentials must be grpc.ChannelCredentials, not {_kind(credentials)}")
    inner = credentials._credentials
    plugins: list[Any] = []
    while _kind(inner) == "CompositeChannelCredentials":
        plugins[:0] = [plugin for one in inner._call_credentialses for plugin in _plugins(one)]
        inner = inner._channel_credentials
    if _kind(inner) != "SSLChannelCredentials" or getattr(inner, "_private_key_signer", None):
        raise ValueError(
            f"redial cannot read these credentials ({_kind(inner)}): it takes those of "
            "grpc.ssl_channel_credentials with a PEM key, alone or with call credentials"
        )
    roots = inner._pem_root_certificates
    if roots == b"":
        raise ValueError("these credentials trust no authority: root_certificates is empty")
    tls = Tls(
        ca_pem=roots or _default_roots(),
        cert_pem=inner._certificate_chain or b"",
        key_pem=inner._private_key or b"",
    )
    return tls, plugins


def read_call_credentials(credentials: grpc.CallCredentials) -> list[Any]:
    if not isinstance(credentials, grpc.CallCredentials):
        raise TypeError(f"call credentials must be grpc.CallCredentials, not {_kind(credentials)}")
    return _plugins(credentials._credentials)


def for_call(credentials: grpc.CallCredentials) -> _native.CallCredentials:
    if credentials not in _converted:
        _converted[credentials] = from_plugins(read_call_credentials(credentials))
    return _converted[credentials]


def from_plugins(plugins: list[Any]) -> _native.CallCredentials:
    def ask(url: bytes, method: bytes) -> tuple[int, str, list[Any]]:
        metadata: list[Any] = []
        for plugin in plugins:
            more, code, details = _ask_one(plugin, url, method)
            if code != 0:
                return code, details.decode(errors="replace"), []
            metadata.extend(more or ())
        return 0, "", metadata

    return _native.CallCredentials(ask)


def _ask_one(plugin: Any, url: bytes, method: bytes) -> tuple[Any, int, bytes]:
    """A plugin may answer later, from another thread."""
    answers: queue.SimpleQueue[tuple[Any, int, bytes]] = queue.SimpleQueue()
    context = getattr(plugin, "_stored_ctx", None)
    run = functools.partial(context.copy().run, plugin) if context else plugin
    run(url, method, lambda *answer: answers.put(answer))
    return answers.get()


def _plugins(inner: Any) -> list[Any]:
    if _kind(inner) == "CompositeCallCredentials":
        return [plugin for one in inner._call_credentialses for plugin in _plugins(one)]
    if _kind(inner) != "MetadataPluginCallCredentials":
        raise ValueError(f"redial cannot read these call credentials ({_kind(inner)})")
    return [inner._metadata_plugin]


@functools.cache
def _default_roots() -> bytes:
    """grpcio trusts a bundle of its own, unless this variable names another."""
    bundle = Path(grpc.__file__).parent / "_cython/_credentials/roots.pem"
    for path in (Path(os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", bundle)), bundle):
        with contextlib.suppress(OSError):
            if roots := path.read_bytes():
                return roots
    return b""


def _kind(value: object) -> str:
    return type(value).__name__
