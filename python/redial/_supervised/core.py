"""Loads redial's core, a C++ library with no gRPC in it. native/interface.cc is the C++ side."""

from __future__ import annotations

import ctypes
import functools
import itertools
import json
from pathlib import Path
from typing import Any

_LIBRARY = Path(__file__).parent.with_name("libredial-core.so")
_ENCODE = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_CLOSE_ON_EXEC = 1
_NUMBERS = itertools.count(1)


class Core:
    """The loaded library. Thread-safe.

    The library never calls Python, so the GIL is released only for requests that block.
    """

    def __init__(self, path: str = str(_LIBRARY)) -> None:
        self.has_threads = False
        # True in a forked child, where the threads that the library had started do not exist.
        self.is_inherited = False
        self._quick, self._slow = ctypes.PyDLL(path), ctypes.CDLL(path)
        for library in (self._quick, self._slow):
            library.RedialAsk.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
            library.RedialAsk.restype = ctypes.c_void_p
        self._quick.RedialFree.argtypes = (ctypes.c_void_p,)
        self.has_ended = self._quick.RedialHasEnded
        self.has_ended.restype = ctypes.c_bool
        self.note_write = self._quick.RedialNoteWrite
        self.note_write.argtypes = (ctypes.c_void_p, ctypes.c_int64)
        self.note_write.restype = ctypes.c_int64

    @classmethod
    def load_again(cls) -> Core:
        """Loads a second copy of the library, with its own global state, for a forked child.

        The copy's file stays open, so that its path under /proc is not reused.
        """
        # Some builds of Python lack os.memfd_create.
        copy = ctypes.CDLL(None).memfd_create(b"redial-core", _CLOSE_ON_EXEC)
        if copy < 0:
            raise OSError("it cannot make a file in memory")
        with open(copy, "wb", closefd=False) as file:
            file.write(_LIBRARY.read_bytes())
        return cls(f"/proc/self/fd/{copy}")

    def environment(self) -> str:
        """Returns a text that changes with any environment variable that affects channels."""
        return str(self.ask("environment"))

    def free(self, handle: int) -> None:
        """Frees a Link's C++ object.

        Uses no globals, which may be gone as the interpreter exits.
        """
        self._quick.RedialFree(self._quick.RedialAsk(handle, b"free", b"{}"))

    def ask(
        self, what: str, handle: int | None = None, blocks: bool = False, **question: Any
    ) -> Any:
        """Sends the request `what` to the library, with `question` as JSON, and returns the answer.

        `handle` selects a Link, and None addresses the library as a whole. Pass `blocks` to release
        the GIL. Raises ValueError for bad input, and RuntimeError for any other failure.
        """
        library = self._slow if blocks else self._quick
        text = _ENCODE(question).encode(errors="replace") if question else b"{}"
        address = library.RedialAsk(handle, what.encode(), text)
        reply = ctypes.string_at(address)
        self._quick.RedialFree(address)
        answer = None if reply == b"null" else json.loads(reply.decode())
        if isinstance(answer, dict) and "error" in answer:
            raise (ValueError if answer["is_bad_input"] else RuntimeError)(answer["error"])
        return answer


class Link:
    """Owns the core's C++ object for one target. `plan` is the core's reading of the settings."""

    _handle: int | None = None

    def __init__(self, core: Core, request: dict[str, Any]) -> None:
        self.core = core
        self.number = next(_NUMBERS)
        reads_files = request["credentials"] is None
        core.has_threads |= reads_files
        self.plan: dict[str, Any] = core.ask("plan", None, reads_files, id=self.number, **request)
        self._handle = self.plan["handle"]
        # has_ended() returns whether the server has hung up, which gRPC may not know yet.
        self.has_ended = functools.partial(core.has_ended, ctypes.c_void_p(self._handle))
        self.note_write = functools.partial(core.note_write, self._handle)

    def ask(self, what: str, blocks: bool = False, **question: Any) -> Any:
        return self.core.ask(what, self._handle, blocks, **question)

    def __del__(self) -> None:
        if self._handle and not self.core.is_inherited:
            self.core.free(self._handle)
