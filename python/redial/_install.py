"""Puts redial in the place of grpcio's functions."""

from __future__ import annotations

import fnmatch
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from . import _functions, aio
from ._log import warn_once
from ._settings import Keywords


def install() -> None:
    """Makes insecure_channel and secure_channel, of grpc and of grpc.aio, open redial's channels.

    One that redial cannot serve is left to grpcio, with a warning. So is one whose target matches
    no pattern in REDIAL_TARGETS, if that is set.
    """
    if hasattr(grpc.insecure_channel, "_is_redials"):
        return
    for name in ("insecure_channel", "secure_channel"):
        setattr(
            grpc,
            name,
            _replace(getattr(grpc, name), getattr(_functions, name), _functions.open_channel),
        )
        setattr(
            grpc.aio, name, _replace(getattr(grpc.aio, name), getattr(aio, name), aio._open_channel)
        )
        if former_home := sys.modules.get("grpc.experimental.aio"):
            setattr(former_home, name, getattr(grpc.aio, name))


def _replace(
    plain: Callable[..., Any], ours: Callable[..., Any], open_channel: Callable[..., Any]
) -> Callable[..., Any]:
    parameters = inspect.signature(ours).parameters.values()
    names = [one.name for one in parameters if one.kind == one.POSITIONAL_OR_KEYWORD]
    known = set(Keywords.__annotations__)

    @functools.wraps(plain)
    def replacement(*arguments: Any, **keywords: Any) -> Any:
        if known.intersection(keywords):  # the caller knows that this is redial
            return ours(*arguments, **keywords)
        given = {**dict(zip(names, arguments)), **keywords}
        is_understood = len(given) == len(arguments) + len(keywords) and set(given) <= set(names)
        lacks_credentials = "credentials" in names and given.get("credentials") is None
        if not is_understood or lacks_credentials or not _is_chosen(given.get("target")):
            return plain(*arguments, **keywords)
        for name in ("options", "interceptors"):
            if isinstance(given.get(name), Iterator):  # it may be read twice
                given[name] = tuple(given[name])
        try:
            return open_channel(
                **{"credentials": None, **dict.fromkeys(names), **given},
                keywords={},
                is_installed=True,
            )
        except (TypeError, ValueError) as refusal:
            reason = str(refusal)
        channel = plain(**given)
        warn_once(f"leaving channels to grpcio: {reason}")
        return channel

    vars(replacement)["_is_redials"] = True
    return replacement


def _is_chosen(target: object) -> bool:
    if not isinstance(target, (str, bytes)):
        return False
    patterns = os.environ.get("REDIAL_TARGETS", "").lower().replace(",", " ").split()
    text = os.fsdecode(target).strip().lower()
    # The brackets of an IPv6 address are not a set of characters.
    patterns = [re.sub(r"\[(?=[^]]*:)", "[[]", one) for one in patterns]
    spellings = (text, text.removeprefix("dns:///"))
    return not patterns or any(
        fnmatch.fnmatchcase(one, pattern) for one in spellings for pattern in patterns
    )
