"""redial-run puts this folder first on PYTHONPATH, so every Python under it starts here.

It calls redial.install() as soon as grpc has been imported, and costs nothing to a program that
never imports it. Then it steps aside for any other sitecustomize.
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
            _import_from(os.path.dirname(_HERE))  # this interpreter has not got the package
        importlib.import_module("redial").install()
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
    """Stands in for a module's loader, once."""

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
    """redial itself imports grpc, so it is whichever of the two comes first that must finish."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if name in ("grpc", "redial") else ():
            spec = None if finder is _FINDER else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _InstallAfterLoading(spec.loader)  # type: ignore
                return spec
        return None


_FINDER: Any = _Finder()
if "grpc" in sys.modules:
    _install()
else:
    sys.meta_path.insert(0, _FINDER)

sys.path[:] = [entry for entry in sys.path if entry != _HERE]
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError as _missing:
    if _missing.name != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this
