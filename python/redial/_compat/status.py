"""Presents redial's statuses to grpcio as if they were gRPC's, and finds them again in errors.

Relies on: what grpcio reads of cygrpc's events, and on an error keeping the very str that was
its details.
Shown by: tests/python/promises_test.py.
Can go: when grpcio lets a channel be supplied through a public interface.
"""

from __future__ import annotations

from typing import Any

from .._supervised.calls import Call, Ending, Note
from .._types import Diagnosis


class Result:
    """Stands in for the cygrpc objects from which grpcio reads how a call ended.

    On an asyncio channel, grpcio reads a status object. On a blocking channel, grpcio reads each
    operation of a completed batch, and `kind` is the operation's type. The status comes from
    `ending`. There is never a message or any initial metadata.
    """

    def __init__(self, ending: Ending, trailing_metadata: Any = (), kind: Any = None) -> None:
        self._ending = ending
        self._trailing_metadata = trailing_metadata
        self._kind = kind

    def type(self) -> Any:
        return self._kind

    def initial_metadata(self) -> tuple[()]:
        return ()

    def message(self) -> None:
        return None

    def trailing_metadata(self) -> Any:
        return self._trailing_metadata

    def code(self) -> int:
        return self._ending.code

    def details(self) -> str:
        return self._ending.message

    def error_string(self) -> str:
        return self._ending.note

    debug_error_string = error_string


def get_diagnosis(error: object) -> Diagnosis | None:
    """Returns the diagnosis inside a call's error, or None if it has none.

    An error has one if redial failed the call itself, or added a cause and a remedy to the status
    that gRPC gave. A diagnosis is never read from a status's text. So there is none if a server
    merely relays a status that redial had made in the server's own process.
    """
    return (
        getattr(error, "diagnosis", None)
        if isinstance(error, ConnectionError)
        else _find_note(error).diagnosis
    )


def never_sent(error: object) -> bool:
    """True only if the call is certain not to have reached any server, so it is safe to repeat."""
    return _find_note(error).never_sent


def forget_never_sent(error: object) -> None:
    """Makes `never_sent(error)` return False from now on."""
    _find_note(error).never_sent = False


def _find_note(error: object) -> Note:
    """Returns the Note that redial attached to `error`, or an empty Note if there is none.

    This reads no property and calls no method of `error`, since those of a future can block.
    """
    fields = getattr(error, "__dict__", {})
    call = fields.get("_call") or fields.get("_cython_call")
    if isinstance(call, Call) and call.shown:
        return call.shown.note
    note = fields.get("_debug_error_string") or getattr(
        fields.get("_state"), "debug_error_string", None
    )
    if isinstance(note, Note):
        return note
    # grpc.intercept_channel wraps an error in a future of its own.
    return _find_note(fields["_exception"]) if "_exception" in fields else Note()
