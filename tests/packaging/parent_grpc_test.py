"""Projects that build gRPC themselves. Stand-in targets take its place, so this only configures."""

import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
ABSEIL = ("status", "statusor", "time", "cord", "str_format", "strings")
STAND_INS = """
set(gRPC_CPP_VERSION {version})
set(gRPC_SSL_PROVIDER {ssl} CACHE STRING "")
set(gRPC_CARES_PROVIDER module CACHE STRING "")
foreach(name grpc++ libprotobuf {cares} {abseil})
  add_library(${{name}} INTERFACE)
  target_compile_definitions(${{name}} INTERFACE FROM_PARENT_${{name}})
endforeach()
foreach(name {abseil})
  add_library(absl::${{name}} ALIAS ${{name}})
endforeach()
"""


class ParentGrpcTest(unittest.TestCase):
    def configure(self, order=("grpc", "redial"), version="1.60.0", ssl="module", cares="c-ares"):
        """Gives the compile commands, or what CMake said if it stopped."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "grpc").mkdir()
        (folder / "redial").symlink_to(ROOT)
        stand_ins = STAND_INS.format(version=version, ssl=ssl, cares=cares, abseil=" ".join(ABSEIL))
        (folder / "grpc/CMakeLists.txt").write_text(stand_ins)
        lines = ["cmake_minimum_required(VERSION 3.22)", "project(parent CXX)"]
        lines += [f"add_subdirectory({name})" for name in order]
        (folder / "CMakeLists.txt").write_text("\n".join(lines))
        command = [
            "cmake",
            "-GNinja",
            "-S",
            folder,
            "-B",
            folder / "out",
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return " ".join(done.stderr.split())
        self.assertNotIn("gRPC_DIR", (folder / "out/CMakeCache.txt").read_text())
        return (folder / "out/compile_commands.json").read_text()

    def test_parents_grpc_and_its_dependencies_are_used(self):
        commands = self.configure()
        for name in ("grpc++", "libprotobuf", "c-ares", "statusor"):
            self.assertIn(f"FROM_PARENT_{name}", commands)

    def test_tls_probe_is_built_only_beside_openssl(self):
        self.assertNotIn("REDIAL_WITH_OPENSSL", self.configure(ssl="module"))
        self.assertIn("REDIAL_WITH_OPENSSL", self.configure(ssl="package"))

    def test_what_cannot_work_stops_with_the_reason(self):
        self.assertIn("1.51 or later, and this is 1.43.2", self.configure(version="1.43.2"))
        self.assertIn("gRPC_CARES_PROVIDER", self.configure(cares=""))
        self.assertIn("Add gRPC first", self.configure(order=("redial", "grpc")))


if __name__ == "__main__":
    unittest.main()
