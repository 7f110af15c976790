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

# unpack_arm64_packages FOLDER PACKAGE...: unpacks Debian's arm64 packages, with all that they
# depend on, into a new folder. This machine's own packages are not touched.
unpack_arm64_packages() {
  [[ -d $1 ]] && return
  local work=$1.partial package
  mkdir -p "$work"/{lists,archives}/partial "$work/root"
  touch "$work/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$work" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update >&2
  "${apt[@]}" install -y --download-only --no-install-recommends "${@:2}" >&2
  for package in "$work"/archives/*.deb; do dpkg-deb -x "$package" "$work/root"; done
  mv "$work/root" "$1"
  rm -r "$work"
}
