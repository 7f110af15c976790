"""Turns the channels that a program makes into redial's, from inside grpcio's constructors.

Tracing tools wrap grpc.insecure_channel and the similar functions. The constructors lie beneath
those functions, so a channel is taken over whether redial or the tool was installed first.

Relies on: the two classes in constructors.py, whose __init__ has parameters named as those of
grpc.secure_channel, and takes cygrpc's credentials.
Shown by: tests/python/install_test.py.
Can go: when grpcio has a public way to replace the channels that it makes.
"""

from __future__ import annotations

import contextvars
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from .. import _drivers
from .._base.log import warn_once
from .._base.settings import Settings, TakeOver
from . import constructors

# redial.install() wraps functions such as grpc.insecure_channel so that they accept redial's own
# keyword arguments, such as `outage_timeout`. The wrapper stores those arguments here, for the
# patched Channel constructor to read.
KEYWORDS: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar(
    "keywords", default=None
)


def hook(is_asyncio: bool, find_take_over: Callable[[], TakeOver | None]) -> None:
    """Patches the constructor of grpcio's blocking or asyncio Channel to make redial's channels."""
    module = constructors.ASYNCIO if is_asyncio else constructors.BLOCKING
    try:
        kind = constructors.channel_class(module)
    # This grpcio lacks the private class, so there is no constructor to patch. redial then falls
    # back on channels that use only grpcio's public API. install() opens those channels directly,
    # from its wrappers of grpc.insecure_channel and grpc.secure_channel.
    except (ImportError, AttributeError):
        return
    plain_init = kind.__init__
    # plain_initializer() also caches the original __init__, before this hook or any later wrapper
    # can hide it.
    signature = inspect.signature(constructors.plain_initializer(module))

    @functools.wraps(plain_init)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        # An instance of a subclass that the program has defined is left alone.
        if type(self) is not kind or _drivers.why_unsupervised(is_asyncio):
            plain_init(self, *arguments, **keywords)
            return
        bound = signature.bind(self, *arguments, **keywords)
        _, *named = bound.arguments.items()
        # Iterators are copied to tuples, because grpcio reads the arguments again if redial cannot
        # serve the channel.
        given = {name: tuple(one) if isinstance(one, Iterator) else one for name, one in named}
        refusal = _convert(self, given, is_asyncio, find_take_over())
        if type(self) is kind:
            bound.arguments.update(given)
            # The channel was not converted, so grpcio initializes it. If grpcio rejects the
            # arguments too, this raises before the warning below is logged.
            plain_init(*bound.args, **bound.kwargs)
        if refusal:
            warn_once(f"leaving channels to grpcio: {refusal}")

    kind.__init__ = __init__


def _convert(
    blank: Any, given: dict[str, Any], is_asyncio: bool, take_over: TakeOver | None
) -> str | None:
    """Turns the uninitialized grpcio channel `blank` into a redial channel.

    Returns the reason if that cannot be done, and otherwise None. `blank` is left alone if
    REDIAL_TARGETS excludes its target and no redial keyword was passed.
    """
    from .._supervised.opening import forbids_plain

    if not {"target", "credentials"} <= given.keys():
        return "another tool has replaced the constructor of grpcio's channels"
    keywords: Any = dict(KEYWORDS.get() or {})
    if not keywords and not _is_chosen(given["target"]):
        return None
    credentials = given["credentials"] and grpc.ChannelCredentials(given["credentials"])
    # A future grpcio may add a parameter to its constructor, and Settings raises TypeError for a
    # parameter that it does not know. Arguments that are None are dropped here, so that the error
    # occurs only if the program really uses the new parameter.
    arguments = {name: one for name, one in given.items() if one is not None}
    arguments.update(
        options=given.get("options"), credentials=keywords.pop("credentials", credentials)
    )
    try:
        settings = Settings(**arguments, keywords=keywords, like_grpcio=True, take_over=take_over)
        _drivers.load(is_asyncio).open_channel(settings, keywords, blank)
    except (TypeError, ValueError, RuntimeError) as refusal:
        if keywords or forbids_plain(given["target"]):
            raise
        return str(refusal)
    return None


def _is_chosen(target: object) -> bool:
    """Whether `target` matches REDIAL_TARGETS, or that variable is unset."""
    from .._supervised import service

    if not isinstance(target, (str, bytes)):
        return False
    return "REDIAL_TARGETS" not in os.environ or bool(
        service.current().core.ask("is_among_targets", target=os.fsdecode(target))
    )
