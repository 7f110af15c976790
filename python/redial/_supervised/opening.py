"""Decides which channel the user gets: redial's, one whose calls all fail, or grpcio's own.

This serves both blocking and asyncio channels.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from .._base.log import warn_once
from .._base.settings import Keywords
from .._types import Diagnosis
from . import service
from .calls import UNAVAILABLE
from .channel_maker import UnusableChannelError
from .handle import Handle
from .self_test import ForkError


def forbids_plain(target: object) -> bool:
    """Whether environment variables set a proxy or source address for `target`.

    A plain grpcio channel would ignore them, so it must not be used as a fallback.
    """
    text = os.fsdecode(target) if isinstance(target, (str, bytes)) else ""
    return bool(service.current().core.ask("variables_set_route", target=text))


def open_like_grpcio(handle: Handle, channel_class: Any, keywords: Keywords, blank: Any) -> Any:
    """Opens a channel without blocking, as grpc.insecure_channel does.

    `blank` is None unless the caller is a grpcio Channel constructor that redial.install() has
    patched. Such a constructor passes its uninitialized `self`, which becomes the result.

    If `blank` is given and redial cannot serve the channel, this may raise the error that says why.
    The patched constructor then either falls back to a plain grpcio channel, or passes the error on
    to the user.
    """
    handle.open()
    refusal = handle.refusal
    if refusal and not _is_left_to_calls(handle, keywords, is_taken_over=blank is not None):
        if keywords or blank is not None:
            raise refusal
        # The plain channel is opened before the warning is logged. If grpcio rejects the arguments
        # too, its exception is raised and there is no warning.
        plain = handle.open_plain()
        warn_once(f"leaving channels to grpcio: {refusal}")
        return plain
    if blank is None:
        channel = channel_class(handle)
    else:
        channel = blank
        channel.__class__ = channel_class
        channel.__init__(handle)
    if handle.connection and keywords:
        handle.check_connectivity_state(try_to_connect=True)
    return channel


def _is_left_to_calls(handle: Handle, keywords: Keywords, is_taken_over: bool) -> bool:
    """Whether to return a channel despite `handle.refusal`, and let each call report the error."""
    refusal = handle.refusal
    # The C++ core's error messages begin with the name of the setting that is at fault.
    setting = str(refusal).split(" ")[0]
    if isinstance(refusal, ForkError) or (
        isinstance(refusal, UnusableChannelError) and not keywords
    ):
        return True
    if not keywords:
        is_bad_target = isinstance(refusal, ValueError) and setting == "target"
        return (is_bad_target and not is_taken_over) or forbids_plain(handle.target())
    is_from_variable = setting in ("proxy", "source_address") and setting not in keywords
    return not isinstance(refusal, ValueError) or setting == "target" or is_from_variable


class SupervisedOpening:
    """Opens a channel for `redial.connect` and the like, and reports whether it has connected yet.

    This implements the Opening protocol in _base/groups.py, using redial's C++ library. The
    constructor raises ValueError for a bad target or setting.
    """

    def __init__(self, handle: Handle, channel_class: Any) -> None:
        handle.open()
        if not handle.connection:
            assert handle.refusal
            raise handle.refusal
        self._handle, self.connection = handle, handle.connection
        self.channel = channel_class(handle)

    def start(self) -> None:
        self._handle.start()

    def watching(self, watcher: Callable[[], object]) -> AbstractContextManager[None]:
        return self._handle.watching(watcher)

    def was_ready(self) -> bool:
        return self.connection.was_ready

    def has_failed(self) -> bool:
        return self.connection.report.is_failing

    def has_stopped(self) -> bool:
        return self.connection.has_stopped or self.connection.is_closed

    def is_incurable(self) -> bool:
        return self.connection.report.is_incurable

    def failure(self) -> tuple[str, Diagnosis]:
        ending = self.connection.endings.describe(UNAVAILABLE)
        assert ending.note.diagnosis
        return ending.message, ending.note.diagnosis
