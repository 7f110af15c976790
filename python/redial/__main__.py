"""python -m redial wait|check TARGET...: the redial command, on this Python's grpcio."""

import sys

from . import _drivers

try:
    _drivers.require_core("python -m redial")
except RuntimeError as error:
    sys.exit(f"redial: {error}")

from ._command import main

sys.exit(main(sys.argv[1:]))
