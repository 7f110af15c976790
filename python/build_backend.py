"""Builds the wheel for pip (PEP 517), with CMake and nothing that has to be downloaded."""

from __future__ import annotations

import base64
import hashlib
import json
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
Requires-Dist: grpcio>=1.51
Description-Content-Type: text/markdown

{(ROOT / "docs/python.md").read_text(encoding="utf-8")}"""

LIBRARY = "redial/libredial-core.so"
# Whose code is in the library: as conda-forge names them, and as Debian does.
EMBEDDED = (
    "libabseil-static",
    "libopenssl-static",
    "c-ares-static",
    "spdlog",
    "fmt",
    "nlohmann_json",
)
EMBEDDED_HEADERS = ("libabsl-dev", "libspdlog-dev", "libfmt-dev", "nlohmann-json3-dev")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    tag = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
    with tempfile.TemporaryDirectory() as scratch:
        package = _compile(Path(os.environ.get("REDIAL_WHEEL_BUILD_DIR", scratch)))
        files = {
            str(path.relative_to(package.parent)): path.read_bytes()
            for path in sorted(package.rglob("*"))
            if path.is_file() and "__pycache__" not in path.parts
        }
    if packages := os.environ.get("REDIAL_WHEEL_PACKAGES"):
        files[LIBRARY] = _without_build_paths(files[LIBRARY], packages)
    info = f"{STEM}.dist-info"
    files.update(
        {f"{info}/licenses/{name}": path.read_bytes() for name, path in _notices().items()}
    )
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
    shutil.rmtree(build / "python/redial", ignore_errors=True)
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SKIP_RPATH": "ON" if "REDIAL_WHEEL_PACKAGES" in os.environ else "OFF",
        "OPENSSL_USE_STATIC_LIBS": "ON" if "REDIAL_WHEEL_PACKAGES" in os.environ else "OFF",
        "REDIAL_ONLY_PYTHON": "ON",
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    try:
        subprocess.run(
            ["cmake", "-S", ROOT, "-B", build, "--log-level=WARNING", *definitions],
            check=True,
            stdout=sys.stderr,
        )
    except (OSError, subprocess.CalledProcessError):
        sys.exit("redial needs CMake, and the libraries that python/wheel.sh installs.")
    subprocess.run(
        ["cmake", "--build", build, "-j", str(os.cpu_count() or 1)], check=True, stdout=sys.stderr
    )
    return build / "python/redial"


def _without_build_paths(library: bytes, packages: str) -> bytes:
    """The linker and OpenSSL name the folder of the packages as a place to load code from.

    Whoever could create that folder on a user's machine would control the library. So its name is
    overwritten with one of the same length beneath /dev/null, where no file can be.
    """
    folder = os.fsencode(packages)
    cleaned = library.replace(folder, b"/dev/null".ljust(len(folder), b"/"))
    for path in (folder, os.fsencode(ROOT / "build")):
        if path in cleaned or len(cleaned) != len(library):
            sys.exit(f"The library still names {os.fsdecode(path)}, and might read from there.")
    return cleaned


def _notices() -> dict[str, Path]:
    if "REDIAL_WHEEL_PACKAGES" not in os.environ:
        paths = {
            f"{name}/copyright": Path("/usr/share/doc", name, "copyright")
            for name in EMBEDDED_HEADERS
        }
        return {name: path for name, path in paths.items() if path.exists()}
    packages = Path(os.environ["REDIAL_WHEEL_PACKAGES"])
    exception = "libstdc++/RUNTIME.LIBRARY.EXCEPTION"
    notices = {exception: packages / "share/licenses" / exception}
    for name in EMBEDDED:
        record = next((packages / "conda-meta").glob(f"{name}-[0-9]*"))
        folder = Path(json.loads(record.read_text())["extracted_package_dir"], "info/licenses")
        found = {f"{name}/{path.name}": path for path in folder.rglob("*") if path.is_file()}
        if not found:
            sys.exit(f"There is no licence for {name} in {folder}.")
        notices.update(found)
    return notices


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
