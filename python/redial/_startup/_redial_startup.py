"""Calls redial.install() as soon as grpc has been imported.

redial-run puts this folder first on PYTHONPATH, and either of the other two files here imports this
one. It costs nothing to a program that never imports grpc.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(__file__)


def _install() -> None:
    try:
        if "redial" not in sys.modules and importlib.util.find_spec("redial") is None:
            # redial is not installed for this interpreter, so redial-run's own copy is imported.
            _import_from(os.path.dirname(_HERE))
        # The program may be in the middle of importing redial, in which case redial.install is not
        # defined yet. So the submodule is imported directly.
        importlib.import_module("redial._install").install()
    except Exception as error:
        sys.modules.pop("redial", None)
        print(
            f"redial-run: leaving channels to grpcio in {sys.executable}: {error}", file=sys.stderr
        )


def _import_from(folder: str) -> None:
    spec = importlib.util.spec_from_file_location("redial", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["redial"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["redial"])


class _InstallAfterLoading:
    """Wraps the loader of the grpc package, to call redial.install() once grpc has been loaded."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        is_first = _FINDER in sys.meta_path
        if is_first:
            sys.meta_path.remove(_FINDER)
        self._loader.exec_module(module)
        if is_first:
            _install()


class _Finder:
    """An import hook that wraps grpc's loader, so that `import grpc` also runs redial.install()."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if name == "grpc" else ():
            spec = None if finder is _FINDER else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _InstallAfterLoading(spec.loader)  # type: ignore
                return spec
        return None


_FINDER: Any = _Finder()
sys.path[:] = [entry for entry in sys.path if entry != _HERE]
if "grpc" in sys.modules:
    _install()
else:
    sys.meta_path.insert(0, _FINDER)
