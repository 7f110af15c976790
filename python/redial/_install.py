"""Takes over the channels that a program opens through grpcio."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import grpc

from . import _drivers
from ._base.settings import Keywords, TakeOver, read_patterns
from ._compat import take_over

_take_over: TakeOver | None = None  # None until install() is called


def install(wait_for: str | Sequence[str] | None = None) -> None:
    """Patches grpcio so that the channels that the program opens from now on are redial's.

    This replaces insecure_channel and secure_channel in both grpc and grpc.aio. Calls end as they
    would on a plain channel, but their errors explain the cause.

    `wait_for` chooses the calls that wait for their server. It holds globs of a target or a method,
    such as "aggregator:*" or "*/fl.Trainer/Join", and defaults to REDIAL_WAIT_FOR. A bad pattern
    raises ValueError.

    A channel that redial cannot serve is left to grpcio, with a warning. So is one whose target is
    not among REDIAL_TARGETS, if that is set.
    """
    global _take_over
    is_first = _take_over is None
    if wait_for is not None:
        patterns = read_patterns("wait_for", wait_for)
        check_patterns("wait_for", patterns)
        _take_over = TakeOver(patterns)
    if not is_first:
        return
    _take_over = _take_over or TakeOver(None)
    for is_asyncio, module in ((False, grpc), (True, grpc.aio)):
        if not _drivers.why_no_core():
            take_over.hook(is_asyncio, lambda: _take_over)
        for name in ("insecure_channel", "secure_channel"):
            setattr(module, name, _wrap(getattr(module, name), name, is_asyncio))
            if is_asyncio and (former_home := sys.modules.get("grpc.experimental.aio")):
                setattr(former_home, name, getattr(module, name))


def check_patterns(setting: str, patterns: list[str]) -> None:
    """Raises ValueError if any of `patterns` is malformed. The message names `setting`."""
    if _drivers.why_no_core():
        from ._without_core.patterns import Patterns

        Patterns(setting, patterns)
    else:
        from ._supervised import service

        service.current().core.ask("check_patterns", setting=setting, patterns=patterns)


def _wrap(theirs: Callable[..., Any], name: str, is_asyncio: bool) -> Callable[..., Any]:
    """Returns a wrapper of grpcio's function `theirs` that also accepts redial's keywords.

    Normally the wrapper calls `theirs`, and a hook in grpcio's Channel constructor turns the new
    channel into a redial channel. `theirs` does not accept redial's keywords, and may itself be a
    wrapper from another tool, such as a tracer. So a context variable carries the keywords to the
    hook.

    If redial's C++ library cannot be used, no hook converts the channel. The wrapper then opens a
    redial channel itself.
    """

    @functools.wraps(theirs)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        ours = {key: keywords.pop(key) for key in Keywords.__annotations__.keys() & keywords}
        if ours and name == "insecure_channel" and "credentials" in keywords:
            ours["credentials"] = keywords.pop("credentials")
        if _drivers.why_unsupervised(is_asyncio):
            from ._without_core.take_over import open_in_place_of

            driver = _drivers.load(is_asyncio)
            return open_in_place_of(theirs, name, arguments, keywords, ours, driver, _take_over)
        token = take_over.KEYWORDS.set(ours)
        try:
            return theirs(*arguments, **keywords)
        finally:
            take_over.KEYWORDS.reset(token)

    return replacement
