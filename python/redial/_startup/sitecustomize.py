"""Every Python under redial-run starts here. This then steps aside for any other sitecustomize."""

import importlib
import sys

# Importing _redial_startup removes this folder from sys.path, so the import below finds any other
# sitecustomize.
importlib.import_module("_redial_startup")
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError as _missing:
    if _missing.name != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this
