"""Loads redial's core, a C++ library with no gRPC in it. Its C interface is in native/."""

from __future__ import annotations

import ctypes
import json
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

_LIBRARY = Path(__file__).parent.with_name("libredial-core.so")
_ENCODE = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_DECODE = json.JSONDecoder().raw_decode
_CLOSE_ON_EXEC = 1


def _bind(function: Any, result: Any, *parameters: Any) -> Any:
    function.restype, function.argtypes = result, parameters
    return function


class Core:
    """The loaded library. Thread-safe.

    The library never calls Python, so the GIL is released only for functions that block.
    """

    def __init__(self, path: str = str(_LIBRARY)) -> None:
        self.has_threads = False
        # True in a forked child, where the threads that the library had started do not exist.
        self.is_inherited = False
        quick, blocking = ctypes.PyDLL(path), ctypes.CDLL(path)
        self._ask = _bind(quick.RedialAsk, c_char_p, c_void_p, c_char_p, c_char_p)
        self._ask_blocking = _bind(blocking.RedialAsk, c_char_p, c_void_p, c_char_p, c_char_p)
        # native/direct_interface.cc defines and describes the functions below.
        self.environment = _bind(quick.RedialEnvironment, c_char_p)
        self._take_news = _bind(quick.RedialTakeNews, c_char_p)
        self.new_driver = _bind(quick.RedialNewDriver, c_void_p, c_void_p, c_int64)
        self.free_driver = _bind(quick.RedialFreeDriver, None, c_void_p)
        self.free_plan = _bind(quick.RedialFreePlan, None, c_void_p)
        self.make_mutator = _bind(quick.RedialMakeMutator, c_void_p, c_void_p, c_int64)
        self.return_mutator = _bind(quick.RedialReturnMutator, None, c_void_p)
        self.start = _bind(quick.RedialStart, None, c_void_p, c_bool)
        self.set_state = _bind(quick.RedialSetState, None, c_void_p, c_int, c_bool)
        self.note_calls = _bind(
            quick.RedialNoteCalls, None, c_void_p, c_int64, c_bool, c_int64, c_int64, c_int64
        )
        self.has_ended = _bind(quick.RedialHasEnded, c_bool, c_void_p)
        self.note_write = _bind(quick.RedialNoteWrite, c_int64, c_void_p, c_int64)
        self.close = _bind(quick.RedialClose, c_bool, c_void_p)
        self.flush = _bind(blocking.RedialFlush, None, c_void_p)

    @classmethod
    def load_again(cls) -> Core:
        """Loads a second copy of the library, with its own global state, for a forked child.

        The copy is loaded from /proc/self/fd/N, and descriptor N is never closed. Otherwise a later
        copy could get the same path, and dlopen() would return the library already loaded from it.
        """
        # Some builds of Python lack os.memfd_create.
        copy = ctypes.CDLL(None).memfd_create(b"redial-core", _CLOSE_ON_EXEC)
        if copy < 0:
            raise OSError("it cannot make a file in memory")
        with open(copy, "wb", closefd=False) as file:
            file.write(_LIBRARY.read_bytes())
        return cls(f"/proc/self/fd/{copy}")

    def take_news(self) -> Any:
        """Returns the library's queued messages, each as (listener's number, kind, content)."""
        return _DECODE(self._take_news().decode())[0]

    def ask(
        self, what: str, driver: int | None = None, blocks: bool = False, **arguments: Any
    ) -> Any:
        """Asks the library the question named `what`, with `arguments` as JSON.

        `driver` is the address of the C++ object for one connection, or None for a question about
        the whole process. Pass `blocks` to release the GIL. Raises ValueError for bad input, and
        RuntimeError for any other failure.
        """
        text = _ENCODE(arguments).encode(errors="replace") if arguments else None
        reply = (self._ask_blocking if blocks else self._ask)(driver, what.encode(), text)
        answer, _ = _DECODE(reply.decode())
        if isinstance(answer, dict) and "error" in answer:
            raise (ValueError if answer["is_bad_input"] else RuntimeError)(answer["error"])
        return answer
