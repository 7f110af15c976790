"""Builds the wheel for pip (PEP 517), with CMake and nothing that has to be downloaded."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r'REDIAL_VERSION "(.*)"', (ROOT / "include/redial/version.h").read_text())[0]
STEM = f"redial_grpc-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: redial-grpc
Version: {VERSION}
Summary: gRPC channels that wait for their server, stay connected, and say why when they cannot
Requires-Python: >=3.9
Requires-Dist: grpcio
Description-Content-Type: text/markdown

{(ROOT / "docs/python.md").read_text(encoding="utf-8")}"""


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"
    with tempfile.TemporaryDirectory() as scratch:
        package = _compile(Path(os.environ.get("REDIAL_WHEEL_BUILD_DIR", scratch)))
        files = {
            str(path.relative_to(package.parent)): path.read_bytes()
            for path in sorted(package.rglob("*"))
            if path.is_file() and "__pycache__" not in path.parts
        }
        needs = subprocess.check_output(["ldd", *package.glob("_native*.so")], text=True)
    for library, source in re.findall(r"(lib(?:absl_|re2)\S+) => (\S+)", needs):
        files[f"redial/_libraries/{library}"] = Path(source).read_bytes()
    info = f"{STEM}.dist-info"
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\nredial-run = redial._run:main\n"
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: redial\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    name = f"{STEM}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, data in files.items():
            wheel.writestr(member, data)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{STEM}.tar.gz"
    parts = ("CMakeLists.txt", "cmake", "docs", "include", "pyproject.toml", "python", "src")
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for part in parts:
            archive.add(ROOT / part, f"{STEM}/{part}")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "PKG-INFO").write_text(METADATA, encoding="utf-8")
            archive.add(Path(scratch, "PKG-INFO"), f"{STEM}/PKG-INFO")
    return name


def _compile(build: Path) -> Path:
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "REDIAL_BUILD_COMMAND": "OFF",
        "REDIAL_INSTALL": "OFF",
        "REDIAL_BUILD_PYTHON": "ON",
        "REDIAL_SELF_CONTAINED": "ON",
        "Python_EXECUTABLE": sys.executable,
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
    }
    # A new interpreter may need a newer pybind11 than the system has.
    if (spec := importlib.util.find_spec("pybind11")) and spec.origin:
        settings["pybind11_DIR"] = str(Path(spec.origin).parent / "share/cmake/pybind11")
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    jobs = str(os.cpu_count() or 1)
    try:
        subprocess.run(
            ["cmake", "-S", ROOT, "-B", build, "--log-level=WARNING", *definitions], check=True
        )
    except (OSError, subprocess.CalledProcessError):
        sys.exit("redial needs CMake, pybind11 and gRPC's static libraries: see python/wheel.sh.")
    subprocess.run(["cmake", "--build", build, "-j", jobs, "--target", "redial_python"], check=True)
    return build / "python/redial"


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
