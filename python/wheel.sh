#!/usr/bin/env bash
# wheel.sh [aarch64|any]: installs what is missing, and leaves one wheel in dist/, for every Python
# from 3.9 on. Without an argument it is for this machine's kind of processor. The `any` wheel has
# no core, and installs on every system.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

run_backend() { CMAKE_GENERATOR=Ninja python3 -B "$ROOT/python/build_backend.py" "$1"; }
self_contained=(-static-libstdc++ -static-libgcc "-Wl,--gc-sections,--as-needed" -s)

# With micromamba this is a manylinux wheel, built with conda-forge's compiler for an old glibc.
# Without, it uses this machine's own abseil, c-ares and OpenSSL, and so works only where they are.
build_for_this_machine() {
  local packages=$ROOT/build-conda-wheel build=$ROOT/build-wheel-manylinux arch compiler wheel
  install_packages python3
  if [[ ! -x $packages/bin/auditwheel ]] && command -v micromamba >/dev/null; then
    arch=$(uname -m | sed s/x86_64/64/)
    micromamba create -y -q -p "$packages" -c conda-forge "gxx_linux-$arch=13" "sysroot_linux-$arch=2.28" \
      libabseil-static libopenssl-static=3.5 c-ares-static spdlog nlohmann_json cli11 auditwheel patchelf \
      python=3.12 >&2 ||
      echo "conda-forge cannot supply the libraries, so this wheel is for this machine only." >&2
  fi
  if [[ ! -x $packages/bin/auditwheel ]]; then
    REDIAL_WHEEL_BUILD_DIR=$ROOT/build-wheel run_backend "$ROOT/dist" >&2
    return
  fi
  compiler=$packages/bin/$(uname -m)-conda-linux-gnu
  mkdir -p "$build"
  wheel=$(CC=$compiler-gcc CXX=$compiler-g++ CMAKE_PREFIX_PATH=$packages REDIAL_WHEEL_PACKAGES=$packages \
    CXXFLAGS="-isystem $packages/include -ffunction-sections" REDIAL_WHEEL_BUILD_DIR=$build \
    LDFLAGS="${self_contained[*]}" run_backend "$build")
  PATH=$packages/bin:$PATH auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat \
    -w "$ROOT/dist" "$wheel" >&2
}

# conda-forge has no static abseil, OpenSSL or c-ares for aarch64, so this takes Debian's. The wheel
# then needs a glibc about as new as that Debian's, and its tag says which.
build_for_aarch64() {
  local packages=$ROOT/build-arm64-libraries archive
  local libraries=$packages/usr/lib/aarch64-linux-gnu
  install_packages python3 g++-aarch64-linux-gnu
  unpack_arm64_packages "$packages" libabsl-dev libssl-dev libc-ares-dev libspdlog-dev \
    nlohmann-json3-dev libcli11-dev
  # Debian's CMake files name only the shared libraries. The linker goes by a file's contents.
  for archive in "$libraries"/lib{absl_*,cares}.a; do
    ln -sf "$archive" "$(realpath "${archive%.a}.so" | grep -F .so || echo "${archive%.a}.so")"
  done
  CMAKE_TOOLCHAIN_FILE=$ROOT/cmake/Aarch64.cmake REDIAL_WHEEL_PACKAGES=$packages \
    REDIAL_WHEEL_PLATFORM=aarch64 REDIAL_WHEEL_BUILD_DIR=$ROOT/build-wheel-aarch64 \
    CXXFLAGS="-idirafter $packages/usr/include -idirafter $packages/usr/include/aarch64-linux-gnu -ffunction-sections" \
    LDFLAGS="${self_contained[*]}" run_backend "$ROOT/dist" >&2
}

if (($# > 1)) || [[ ! ${1:-any} =~ ^(any|aarch64)$ ]]; then
  echo "usage: python/wheel.sh [aarch64|any]" >&2
  exit 2
fi
rm -f "$ROOT"/dist/redial_grpc-*.whl
mkdir -p "$ROOT/dist"
case ${1:-} in
  any) REDIAL_WHEEL_PLATFORM=any run_backend "$ROOT/dist" >&2 ;;
  aarch64) build_for_aarch64 ;;
  *) build_for_this_machine ;;
esac
ls "$ROOT"/dist/redial_grpc-*.whl
