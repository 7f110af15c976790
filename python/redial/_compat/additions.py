"""Forwards to grpcio's real objects any methods and arguments that a later grpcio adds.

Relies on: a registered method's handle being only passed along by grpcio's Python code, and on
cygrpc's channels having `get_registered_call_handle` if grpcio asks for one.
Shown by: tests/python/other_grpcio_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


class RegisteredMethod(int):
    """A placeholder for the handle that grpcio gets when it registers a method with a channel.

    Such a handle is valid on only one cygrpc channel, but redial replaces that channel when it
    reconnects. So this object keeps the method's name, and each call looks up the handle afresh.
    """

    method: bytes

    def __new__(cls, method: bytes) -> RegisteredMethod:
        made = super().__new__(cls, 1)
        made.method = method
        return made


def for_real_channel(
    channel: Any, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Returns a call's arguments, with each RegisteredMethod turned into a handle of `channel`."""
    if not keywords and RegisteredMethod not in map(type, arguments):
        return arguments, keywords

    def convert(value: Any) -> Any:
        is_stand_in = type(value) is RegisteredMethod
        return channel.get_registered_call_handle(value.method) if is_stand_in else value

    return list(map(convert, arguments)), dict(zip(keywords, map(convert, keywords.values())))


class PassesOnAdditions:
    """A mixin for redial's stand-ins for cygrpc's calls. Forwards unknown attributes to `_real`.

    `_real` is cygrpc's own call, or None while there is none.
    """

    _real: Any = None
    _real_class: Any = None
    # Method invocations that were saved because `_real` was None. Each is replayed whenever `_real`
    # is set. That can happen more than once, because redial restarts an RPC that was never sent.
    _added_calls: tuple[Callable[[Any], object], ...] = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self._real_class if self._real is None else self._real, name)
        if not callable(found):
            return None if self._real is None else found

        def pass_on(*arguments: Any, **keywords: Any) -> Any:
            def call(real: Any) -> Any:
                return getattr(real, name)(*arguments, **keywords)

            if self._real is not None:
                return call(self._real)
            self._added_calls += (call,)
            return None

        return pass_on

    def _adopt_real(self, real: Any) -> None:
        self._real = real
        for call in self._added_calls:
            call(real)
