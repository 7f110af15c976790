"""Forwards to grpcio's real objects any methods and arguments that a later grpcio adds.

Relies on: a registered method's handle being only passed along by grpcio's Python code, and on
cygrpc's channels having `get_registered_call_handle` if grpcio asks for one.
Shown by: tests/python/other_grpcio_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

# grpcio registers each method of a stub with its channel, and gets back a handle to pass with each
# call. redial's channels return this placeholder instead. A real handle is valid on only one cygrpc
# channel, and redial replaces that channel when it reconnects, so each call looks up its own.
REGISTERED_METHOD = object()


def for_real_channel(
    channel: Any, method: bytes, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Returns a call's arguments, with `channel`'s handle in place of REGISTERED_METHOD."""
    if REGISTERED_METHOD in arguments:
        arguments = list(arguments)
        arguments[arguments.index(REGISTERED_METHOD)] = channel.get_registered_call_handle(method)
    for name in keywords:
        if keywords[name] is REGISTERED_METHOD:
            return arguments, {**keywords, name: channel.get_registered_call_handle(method)}
    return arguments, keywords


class StandInCall:
    """A base for redial's stand-ins for cygrpc's calls.

    `_real` is cygrpc's own call, or None while there is none.
    """

    _real: Any = None
    # Method invocations that were saved because `_real` was None. Each is replayed whenever `_real`
    # is set. That can happen more than once, because redial restarts an RPC that was never sent.
    _added_calls: tuple[Callable[[Any], object], ...] = ()

    def _replay_added_calls(self) -> None:
        for call in self._added_calls:
            call(self._real)


_StandIn = TypeVar("_StandIn", bound=type)


def forwards_additions_of(real_class: Any) -> Callable[[_StandIn], _StandIn]:
    """A class decorator that adds a forwarder for each name that only cygrpc's `real_class` has.

    A __getattr__ method could forward them too, but would slow every attribute access of every RPC.

    Decorate a StandInCall to forward to its cygrpc call, or a Handle to forward to its channel.
    """

    def decorate(stand_in: _StandIn) -> _StandIn:
        for name in dir(real_class):
            if name.startswith("__") or hasattr(stand_in, name):
                continue
            if issubclass(stand_in, StandInCall):
                setattr(stand_in, name, _CallForwarder(name, callable(getattr(real_class, name))))
            else:
                setattr(stand_in, name, property(functools.partial(_read_from_channel, name)))
        return stand_in

    return decorate


def _read_from_channel(name: str, handle: Any) -> Any:
    return getattr(handle.real_channel().cython_channel, name)


class _CallForwarder:
    """A descriptor that reads a field, or calls a method, of a stand-in's cygrpc call."""

    def __init__(self, name: str, is_method: bool) -> None:
        self._name = name
        self._is_method = is_method

    def __get__(self, stand_in: StandInCall | None, _: object = None) -> Any:
        if stand_in is None:
            return self
        if self._is_method:
            return functools.partial(self._call, stand_in)
        return None if stand_in._real is None else getattr(stand_in._real, self._name)

    def _call(self, stand_in: StandInCall, /, *arguments: Any, **keywords: Any) -> Any:
        call = operator.methodcaller(self._name, *arguments, **keywords)
        if stand_in._real is not None:
            return call(stand_in._real)
        stand_in._added_calls += (call,)
        return None
