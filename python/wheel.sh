#!/usr/bin/env bash
# Installs what is missing, and leaves one wheel in dist/, for every Python from 3.9 on.
#
# With micromamba it is a manylinux wheel, built with conda-forge's compiler for an old glibc.
# Without, it uses this machine's own abseil, c-ares and OpenSSL, and so works only where they are.
set -euo pipefail
# shellcheck source=cmake/bootstrap.sh
source "$(dirname "$0")/../cmake/bootstrap.sh"

install_packages python3
export CMAKE_GENERATOR=Ninja
packages=$ROOT/build-conda-wheel
rm -f "$ROOT"/dist/redial_grpc-*.whl
mkdir -p "$ROOT/dist"

if [[ ! -x $packages/bin/auditwheel ]] && command -v micromamba >/dev/null; then
  arch=$(uname -m | sed s/x86_64/64/)
  micromamba create -y -q -p "$packages" -c conda-forge "gxx_linux-$arch=13" "sysroot_linux-$arch=2.28" \
    libabseil-static libopenssl-static=3.5 c-ares-static spdlog nlohmann_json auditwheel patchelf python=3.12 >&2 ||
    echo "conda-forge cannot be reached, so this wheel is for this machine only." >&2
fi
if [[ ! -x $packages/bin/auditwheel ]]; then
  REDIAL_WHEEL_BUILD_DIR=$ROOT/build-wheel exec python3 -B "$ROOT/python/build_backend.py" "$ROOT/dist"
fi

build=$ROOT/build-wheel-manylinux
compiler=$packages/bin/$(uname -m)-conda-linux-gnu
mkdir -p "$build"
wheel=$(CC=$compiler-gcc CXX=$compiler-g++ CMAKE_PREFIX_PATH=$packages REDIAL_WHEEL_PACKAGES=$packages \
  CXXFLAGS="-isystem $packages/include -ffunction-sections" REDIAL_WHEEL_BUILD_DIR=$build \
  LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--gc-sections,--as-needed -s" \
  python3 -B "$ROOT/python/build_backend.py" "$build")
PATH=$packages/bin:$PATH auditwheel repair --plat "manylinux_2_28_$(uname -m)" --only-plat -w "$ROOT/dist" "$wheel" >&2
ls "$ROOT"/dist/redial_grpc-*.whl
