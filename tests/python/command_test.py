"""`python -m redial` passes the tests of the command."""

import importlib.util
import sys
import unittest
from pathlib import Path

spec = importlib.util.spec_from_file_location(
    "command", Path(__file__).parents[1] / "cli/command_test.py"
)
command = importlib.util.module_from_spec(spec)
spec.loader.exec_module(command)
command.COMMAND[:] = [sys.executable, "-m", "redial"]

if __name__ == "__main__":
    unittest.main(command)
