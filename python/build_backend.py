"""Builds the wheel for pip (PEP 517), with CMake and nothing that has to be downloaded.

python/wheel.sh steers it with these variables:
  REDIAL_WHEEL_BUILD_DIR  a build folder that is kept between runs
  REDIAL_WHEEL_PACKAGES   a folder of conda-forge's or Debian's libraries, to be linked statically
  REDIAL_WHEEL_PLATFORM   "any" for a pure-Python wheel, or the processor of a cross-build
"""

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
PYTHON_CLASSIFIERS = "\n".join(
    f"Classifier: Programming Language :: Python :: 3.{minor}" for minor in range(9, 15)
)
METADATA = f"""Metadata-Version: 2.1
Name: redial-grpc
Version: {VERSION}
Summary: gRPC channels that wait for their server, stay connected, and say why when they cannot
Keywords: grpc,reconnect,backoff,federated-learning
Classifier: Operating System :: POSIX :: Linux
Classifier: Operating System :: MacOS
Classifier: Operating System :: Microsoft :: Windows
Classifier: Framework :: AsyncIO
Classifier: Typing :: Typed
{PYTHON_CLASSIFIERS}
Requires-Python: >=3.9
Requires-Dist: grpcio>=1.51
Description-Content-Type: text/markdown

{(ROOT / "docs/python.md").read_text(encoding="utf-8")}"""

ENTRY_POINTS = """[console_scripts]
redial-run = redial._run:main

[pyinstaller40]
hook-dirs = redial._pyinstaller:list_hook_folders
"""

SOURCES = ROOT / "python"
LIBRARY = "redial/libredial-core.so"
# The three tuples below list the third-party packages whose code is compiled into LIBRARY. The
# wheel includes their licences. EMBEDDED has conda-forge's names for the packages, and the two
# DEBIAN tuples have Debian's names.
EMBEDDED = (
    "libabseil-static",
    "libopenssl-static",
    "c-ares-static",
    "spdlog",
    "fmt",
    "nlohmann_json",
    "cli11",
)
DEBIAN_HEADERS = (
    "libabsl-dev",
    "libspdlog-dev",
    "libfmt-dev",
    "nlohmann-json3-dev",
    "libcli11-dev",
)
DEBIAN_ARCHIVES = ("libssl-dev", "libc-ares-dev", "gcc-*-base")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    files = {
        path.relative_to(SOURCES).as_posix(): path.read_bytes()
        for path in sorted((SOURCES / "redial").rglob("*"))
        if path.suffix in (".py", ".typed")
    }
    if not _has_core():
        return _write_wheel(wheel_directory, files, "any")
    files[LIBRARY] = _compile()
    for name, path in _find_notices().items():
        files[f"{STEM}.dist-info/licenses/{name}"] = path.read_bytes()
    return _write_wheel(wheel_directory, files, _name_platform(files[LIBRARY]))


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Builds the wheel for `pip install -e`, which only points Python at the source folder.

    So the compiled C++ library is written into the source folder, where git ignores it.
    """
    if _has_core():
        (SOURCES / LIBRARY).unlink(missing_ok=True)  # a running program may have it mapped
        (SOURCES / LIBRARY).write_bytes(_compile())
    return _write_wheel(wheel_directory, {"redial_grpc.pth": os.fsencode(SOURCES) + b"\n"}, "any")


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


def _has_core() -> bool:
    return sys.platform == "linux" and os.environ.get("REDIAL_WHEEL_PLATFORM") != "any"


def _name_platform(library: bytes) -> str:
    processor = os.environ.get("REDIAL_WHEEL_PLATFORM")
    if not processor:
        return sysconfig.get_platform().replace("-", "_")
    # A manylinux tag states the oldest glibc that the wheel runs on. glibc is the only shared
    # library that a cross-build needs, and each symbol from glibc carries a version such as
    # GLIBC_2.28. So the highest of those versions gives the tag.
    glibc = max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", library))
    return f"manylinux_2_{glibc}_{processor}"


def _write_wheel(folder: str, files: dict[str, bytes], platform: str) -> str:
    info, tag = f"{STEM}.dist-info", f"py3-none-{platform}"
    is_pure = "true" if platform == "any" else "false"
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/entry_points.txt"] = ENTRY_POINTS.encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: redial\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n".encode()
    )
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    name = f"{STEM}-{tag}.whl"
    with zipfile.ZipFile(Path(folder, name), "w", zipfile.ZIP_DEFLATED) as wheel:
        for member, data in files.items():
            wheel.writestr(member, data)
    return name


def _compile() -> bytes:
    """Compiles redial's C++ core as a shared library, and returns the contents of that file."""
    packages = os.environ.get("REDIAL_WHEEL_PACKAGES")
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SKIP_RPATH": "ON" if packages else "OFF",
        "OPENSSL_USE_STATIC_LIBS": "ON" if packages else "OFF",
        "REDIAL_ONLY_PYTHON": "ON",
        "CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache") or "",
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as scratch:
        build = Path(os.environ.get("REDIAL_WHEEL_BUILD_DIR", scratch))
        try:
            _run_cmake("-S", ROOT, "-B", build, "--log-level=WARNING", *definitions)
        except (OSError, subprocess.CalledProcessError):
            sys.exit(
                "redial's core needs CMake, and the libraries that python/wheel.sh installs. To "
                "install the package without its core, set REDIAL_WHEEL_PLATFORM=any."
            )
        _run_cmake("--build", build, "-j", str(os.cpu_count() or 1))
        library = (build / "python" / LIBRARY).read_bytes()
    return _without_build_paths(library, packages) if packages else library


def _run_cmake(*arguments: str | Path) -> None:
    subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr)


def _without_build_paths(library: bytes, packages: str) -> bytes:
    """Returns `library` with every occurrence of the path `packages` overwritten.

    `packages` is the folder that held the dependencies during the build. The linker and OpenSSL
    record that path in the library, as a place to load code from at run time. Whoever could create
    that folder on a user's machine would control the library. So the path is replaced with one of
    the same length beneath /dev/null, where no file can exist.
    """
    folder = os.fsencode(packages)
    cleaned = library.replace(folder, b"/dev/null".ljust(len(folder), b"/"))
    for path in (folder, os.fsencode(ROOT / "build")):
        if path in cleaned or len(cleaned) != len(library):
            sys.exit(f"The library still names {os.fsdecode(path)}, and might read from there.")
    return cleaned


def _find_notices() -> dict[str, Path]:
    """Finds the licence files of the third-party code that is compiled into redial's library.

    Each key is a path inside the wheel's licenses folder. Its value is the file to copy there.
    """
    packages = Path(os.environ.get("REDIAL_WHEEL_PACKAGES", "/"))
    if (packages / "conda-meta").is_dir():
        return _find_conda_notices(packages)
    names = DEBIAN_HEADERS + DEBIAN_ARCHIVES if packages != Path("/") else DEBIAN_HEADERS
    return {
        f"{path.parent.name}/copyright": path
        for name in names
        for path in packages.glob(f"usr/share/doc/{name}/copyright")
    }


def _find_conda_notices(packages: Path) -> dict[str, Path]:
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
