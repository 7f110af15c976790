"""Found in place of grpcio if another tool, such as opentelemetry-instrument, has put its own
sitecustomize ahead of redial-run's. This then steps aside for the real package."""

import importlib
import sys

del sys.modules["grpc"]
importlib.import_module("_redial_startup")  # which takes this folder off the path
importlib.import_module("grpc")
