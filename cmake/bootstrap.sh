# shellcheck shell=bash
# Sourced by the run.sh scripts. Defines the variables and the functions below.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=${REDIAL_BUILD_DIR:-$ROOT/build}

# Debian installs grpcio for its own Python, which may not be the first on PATH.
# shellcheck disable=SC2034
PYTHON_PACKAGES=(python3-grpcio python3-protobuf)
# shellcheck disable=SC2034
WITH_PYTHON=(-DREDIAL_BUILD_PYTHON=ON "-DREDIAL_PYTHON=${REDIAL_PYTHON:-/usr/bin/python3}")

# Installs the Debian packages that the library needs and those named, if any are missing.
install_packages() {
  local package missing=() sudo=()
  local wanted=(g++ cmake ninja-build ccache pkg-config libgrpc++-dev libgrpc-dev libprotobuf-dev
    protobuf-compiler protobuf-compiler-grpc libabsl-dev libc-ares-dev libssl-dev libspdlog-dev
    nlohmann-json3-dev libcli11-dev "$@")
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. Assuming that the equivalents of these are installed: ${wanted[*]}" >&2
    return
  fi
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing: ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null
}

# Configures with these CMake arguments.
configure() {
  local fresh=()
  [[ -f $BUILD/CMakeCache.txt ]] || fresh=(-G Ninja -DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  cmake -S "$ROOT" -B "$BUILD" --log-level=WARNING "${fresh[@]}" "$@"
}

# The same, and builds.
build() {
  configure "$@"
  cmake --build "$BUILD" --parallel "$(nproc)"
}
