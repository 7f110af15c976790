"""How install() handles grpc.insecure_channel and secure_channel without redial's C++ core."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .._base.log import format_from_environment, warn_once
from .._base.settings import Settings, TakeOver
from .patterns import Patterns
from .plan import IS_OPENING
from .target import Target
from .variables import read_variables

_PARAMETERS = {
    "insecure_channel": ("target", "options", "compression", "interceptors"),
    "secure_channel": ("target", "credentials", "options", "compression", "interceptors"),
}


def open_in_place_of(
    theirs: Callable[..., Any],
    name: str,
    arguments: tuple[Any, ...],
    named: dict[str, Any],
    keywords: Any,
    driver: ModuleType,
    take_over: TakeOver | None,
) -> Any:
    """Opens a channel for a program that called `theirs`, the grpcio function called `name`.

    `arguments` and `named` are grpcio's arguments, and `keywords` are redial's. The result is a
    plain channel if redial cannot serve the target, or REDIAL_TARGETS leaves it out.
    """
    if IS_OPENING.get():
        return theirs(*arguments, **named)
    # Iterators are copied to tuples, because `theirs` reads the arguments again if redial does not
    # serve the channel.
    arguments = tuple(tuple(one) if isinstance(one, Iterator) else one for one in arguments)
    named = {key: tuple(one) if isinstance(one, Iterator) else one for key, one in named.items()}
    given: dict[str, Any] = {
        "credentials": None,
        "options": None,
        **dict(zip(_PARAMETERS[name], arguments)),
        **named,
    }
    given["credentials"] = keywords.pop("credentials", given["credentials"])
    variables = read_variables()
    try:
        settings = Settings(**given, keywords=keywords, like_grpcio=True, take_over=take_over)
    except (TypeError, ValueError) as refusal:
        if keywords or variables.keys() & {"proxy", "source_address"}:
            raise
        # The plain channel is opened before the warning is logged. If grpcio rejects the arguments
        # too, its exception is raised and there is no warning.
        plain = theirs(*arguments, **named)
        warn_once(f"leaving channels to grpcio: {refusal}", format_from_environment())
        return plain
    chosen = Patterns("REDIAL_TARGETS", variables.get("targets", []))
    matched = chosen.include(Target(settings.target))
    if keywords or matched or (matched is None and not chosen.has_positive):
        return driver.open_channel(settings, keywords, theirs)
    return theirs(*arguments, **named)
