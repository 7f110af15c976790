#!/usr/bin/env bash
# route.sh installed|shared|fetched BUILD_DIR: a project outside the checkout gets redial by that
# route, and connects. Needs PORT, and the examples on PATH.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
route=$1 build=$2 target=127.0.0.1:$PORT
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$work"' EXIT
cp -r "$root/tests/packaging/consumer" "$work/consumer"
cd "$work"
greeter_server "$target" &

fail() { echo "FAILED: $*" >&2 && exit 1; }

make_project() {
  cmake -G Ninja -S "$1" -B "$2" --log-level=WARNING "${@:3}"
  cmake --build "$2" --parallel "$(nproc)"
}

consume_with_cmake() {
  make_project consumer out "$@"
  out/program "$target"
  out/host out/libplugin.so "$target"
}

install_move_and_consume() {
  cmake --install "$1" --prefix "$work/first" >/dev/null
  mv first moved
  moved/bin/redial wait "$target"
  consume_with_cmake -DCMAKE_PREFIX_PATH="$work/moved"

  libdir=$(dirname "$(find "$work/moved" -name pkgconfig)")
  export PKG_CONFIG_PATH=$libdir/pkgconfig:${PKG_CONFIG_PATH:-}
  [[ "redial $(pkg-config --modversion redial)" == "$(moved/bin/redial --version)" ]] ||
    fail "the versions differ"
  read -ra flags <<<"${CXXFLAGS:-} $(pkg-config --cflags --libs redial) ${LDFLAGS:-}"
  "${CXX:-c++}" -std=c++17 consumer/main.cc consumer/dial.cc "${flags[@]}" -o by_pkg_config
  LD_LIBRARY_PATH=$libdir ./by_pkg_config "$target"
}

case $route in
installed)
  install_move_and_consume "$build"
  ;;
shared)
  make_project "$root" shared -DBUILD_SHARED_LIBS=ON -DCMAKE_BUILD_TYPE=None
  install_move_and_consume shared
  exported=$(nm -DC --defined-only "$libdir/libredial.so" | cut -d' ' -f3-)
  grep -q '^redial::Connect(' <<<"$exported" || fail "Connect is not exported"
  if grep -v '^redial::' <<<"$exported" || grep '^redial::internal' <<<"$exported"; then
    fail "more than the public API is exported"
  fi
  ;;
fetched)
  git init -q -b main origin
  cp -r "$root"/{CMakeLists.txt,bench,cmake,examples,include,python,src,tests} origin
  git -C origin add -A
  git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm all
  consume_with_cmake -DREDIAL_GIT_URL="file://$work/origin"
  if grep -E 'redial-src/(tests|examples|bench|src/cli)/| -W(all|extra|error)| -O' \
    out/compile_commands.json; then
    fail "redial's own programs or flags are in the user's build"
  fi
  if grep -E '"command".*consumer/' out/compile_commands.json | grep -E 'visibility|REDIAL_'; then
    fail "redial's flags reach the user's code"
  fi
  ;;
*) fail "no such route: $route" ;;
esac
