"""Every Python under redial-run starts here. This then steps aside for any other sitecustomize."""

import importlib
import sys

importlib.import_module("_redial_startup")  # which takes this folder off the path
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError as _missing:
    if _missing.name != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this
