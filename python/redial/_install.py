"""Takes over the channels that a program opens through grpcio."""

from __future__ import annotations

import contextvars
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from . import _functions, _grpcio, _open, _service, aio
from ._log import warn_once
from ._settings import Keywords, TakeOver, read_patterns

# Those of redial's that were given to the grpcio function which is running.
_KEYWORDS: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar(
    "keywords", default=None
)
_take_over: TakeOver | None = None  # None until install() is called


def install(wait_for: str | Sequence[str] | None = None) -> None:
    """Makes insecure_channel and secure_channel, of grpc and of grpc.aio, open redial's channels.

    Their calls end as on a plain channel, and say why. Only those that match `wait_for`, or else
    REDIAL_WAIT_FOR, wait for the server. A bad pattern raises ValueError.

    A channel that redial cannot serve is left to grpcio, with a warning. So is one whose target is
    not among REDIAL_TARGETS, if that is set.
    """
    global _take_over
    is_first = _take_over is None
    if wait_for is not None:
        patterns = read_patterns("wait_for", wait_for)
        _service.current().core.ask("check_patterns", setting="wait_for", patterns=patterns)
        _take_over = TakeOver(patterns)
    if not is_first:
        return
    _take_over = _take_over or TakeOver(None)
    _hook(_grpcio.BLOCKING, "_blocking", _functions.open_channel)
    _hook(_grpcio.ASYNCIO, "_aio_channel", aio._open_channel)
    for name in ("insecure_channel", "secure_channel"):
        setattr(grpc, name, _accept_keywords(getattr(grpc, name), getattr(_functions, name)))
        setattr(grpc.aio, name, _accept_keywords(getattr(grpc.aio, name), getattr(aio, name)))
        if former_home := sys.modules.get("grpc.experimental.aio"):
            setattr(former_home, name, getattr(grpc.aio, name))


def _accept_keywords(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """Lets redial's keywords pass through grpcio's function, and any wrapper, to the hook."""
    names = set(Keywords.__annotations__)
    module = "_aio_channel" if ours.__module__ == aio.__name__ else "_blocking"

    @functools.wraps(theirs)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        passed = {name: keywords.pop(name) for name in names.intersection(keywords)}
        if passed and not _open.load(module):
            return ours(*arguments, **keywords, **passed)
        if passed and ours.__name__ == "insecure_channel" and "credentials" in keywords:
            passed["credentials"] = keywords.pop("credentials")
        token = _KEYWORDS.set(passed)
        try:
            return theirs(*arguments, **keywords)
        finally:
            _KEYWORDS.reset(token)

    return replacement


def _hook(their_module: str, our_module: str, open_channel: Callable[..., Any]) -> None:
    """From now on, a channel of that class of grpcio's turns into one of redial's as it is made."""
    kind = _grpcio.channel_class(their_module)
    plain_init = kind.__init__
    # This also keeps the original, before the hook and any later wrapper can hide it.
    signature = inspect.signature(_grpcio.plain_initializer(their_module))

    @functools.wraps(plain_init)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        if type(self) is not kind:  # a subclass is the program's own
            plain_init(self, *arguments, **keywords)
            return
        bound = signature.bind(self, *arguments, **keywords)
        _, *named = bound.arguments.items()
        # An iterator may have to be read twice.
        given = {name: tuple(one) if isinstance(one, Iterator) else one for name, one in named}
        refusal = _convert(self, given, open_channel if _open.load(our_module) else None)
        if type(self) is kind:
            bound.arguments.update(given)
            plain_init(*bound.args, **bound.kwargs)  # which raises for what grpcio itself refuses
        if refusal:
            warn_once(f"leaving channels to grpcio: {refusal}")

    kind.__init__ = __init__


def _convert(
    blank: Any, given: dict[str, Any], open_channel: Callable[..., Any] | None
) -> str | None:
    """Turns `blank` into redial's channel, if that is wanted. Returns the reason if it cannot.

    `open_channel` is None if redial does not know this grpcio.
    """
    if not {"target", "credentials"} <= given.keys():
        return "another tool has replaced the constructor of grpcio's channels"
    keywords = dict(_KEYWORDS.get() or {})
    if not keywords and not _is_chosen(given["target"]):
        return None
    if not open_channel:
        if _open.forbids_plain(given["target"]):
            raise ValueError("REDIAL_PROXY and REDIAL_SOURCE_ADDRESS do not work with this grpcio")
        return None
    credentials = given["credentials"] and grpc.ChannelCredentials(given["credentials"])
    arguments = {**given, "credentials": keywords.pop("credentials", credentials)}
    try:
        open_channel(**arguments, keywords=keywords, take_over=_take_over, blank=blank)
    except (TypeError, ValueError, RuntimeError) as refusal:
        if keywords or _open.forbids_plain(given["target"]):
            raise
        return str(refusal)
    return None


def _is_chosen(target: object) -> bool:
    if not isinstance(target, (str, bytes)):
        return False
    return "REDIAL_TARGETS" not in os.environ or bool(
        _service.current().core.ask("is_among_targets", target=os.fsdecode(target))
    )
