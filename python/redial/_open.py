"""Which channel the user gets, of either kind: redial's, one whose calls fail, or grpcio's own."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import grpc

from . import _service
from ._calls import UNAVAILABLE
from ._handle import Handle
from ._inner import OpenInner
from ._log import warn_once
from ._maker import Maker
from ._self_test import Abilities, ForkError
from ._settings import Keywords, Settings
from ._types import ConnectError, Diagnosis

# Of a plain channel, where `connect` has to use one.
PLAIN_TIMEOUT = 120.0


@functools.cache
def load(name: str) -> ModuleType | None:
    """The module for one kind of channel, unless this grpcio lacks what it needs."""
    try:
        module = importlib.import_module(f"{__package__}.{name}")
        module.check_grpcio()
        return module
    except Exception as error:
        warn_once(
            f"this release of redial does not know grpcio {grpc.__version__} ({error}), so its "
            "channels are plain ones. Calls work, but they do not wait or say why they fail, and "
            "on_connect, on_event and health checks do not run."
        )
        return None


def open_plain(settings: Settings, open_inner: OpenInner) -> Any:
    """grpcio's own channel, with the keywords that it can follow, `tls` among them."""
    return Maker(_service.current(), settings, Abilities()).make(open_inner).channel


def forbids_plain(target: object) -> bool:
    """Whether the operator has chosen a route to this target, which a plain channel would skip."""
    text = os.fsdecode(target) if isinstance(target, (str, bytes)) else ""
    return bool(_service.current().core.ask("variables_set_route", target=text))


def open_like_grpcio(
    handle: Handle,
    channel_class: Any,
    keywords: Keywords,
    make_plain: Callable[[], Any],
    blank: Any,
) -> Any:
    """`blank` is grpcio's unfinished channel, if that is being taken over.

    It then becomes the result. Where a plain channel is to be used instead, this raises the reason.
    """
    handle.open()
    refusal = handle.refusal
    if refusal and not _is_left_to_calls(handle, keywords, is_taken_over=blank is not None):
        if keywords or blank is not None:
            raise refusal
        plain = make_plain()  # first, since it raises for what grpcio itself refuses
        warn_once(f"leaving channels to grpcio: {refusal}")
        return plain
    channel = object.__new__(channel_class) if blank is None else blank
    channel.__class__ = channel_class
    channel.__init__(handle)
    if handle.connection and keywords:
        handle.check_connectivity_state(try_to_connect=True)
    return channel


def _is_left_to_calls(handle: Handle, keywords: Keywords, is_taken_over: bool) -> bool:
    """Whether a channel is made in spite of its refusal, so that each call says what is wrong."""
    refusal = handle.refusal
    setting = str(refusal).split(" ")[0]  # the core's messages begin with the setting at fault
    if isinstance(refusal, ForkError):
        return True
    if not keywords:
        is_bad_target = isinstance(refusal, ValueError) and setting == "target"
        return (is_bad_target and not is_taken_over) or forbids_plain(handle.target())
    is_from_variable = setting in ("proxy", "source_address") and setting not in keywords
    return not isinstance(refusal, ValueError) or setting == "target" or is_from_variable


def start(handle: Handle) -> Callable[[], bool]:
    """For `connect`. Gives a function that says whether the wait is over."""
    handle.open()
    if not handle.connection:
        assert handle.refusal
        raise handle.refusal
    connection = handle.connection
    handle.start()
    return lambda: connection.was_ready or connection.has_stopped or connection.is_closed


def raise_unless_ready(handle: Handle) -> None:
    assert handle.connection
    if not handle.connection.was_ready:
        ending = handle.connection.endings.describe(UNAVAILABLE)
        assert ending.note.diagnosis
        raise ConnectError(ending.message, ending.note.diagnosis)


def plain_timed_out(target: str, seconds: float) -> ConnectError:
    hint = "redial cannot diagnose with this grpcio. Upgrade redial."
    diagnosis = Diagnosis(target, "", "unknown", hint, "", (), 0, seconds, "timeout")
    return ConnectError(f"{target}: unknown: {hint}", diagnosis)
