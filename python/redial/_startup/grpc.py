"""Found in place of grpcio if another tool, such as opentelemetry-instrument, has put its own
sitecustomize ahead of redial-run's. This then steps aside for the real package."""

import importlib
import sys

del sys.modules["grpc"]
# Importing _redial_startup removes this folder from sys.path, so the next import finds grpcio.
importlib.import_module("_redial_startup")
importlib.import_module("grpc")
