#!/usr/bin/env bash
# Installs gpudiff from its packages, from a CPU-only build and with pip, outside the checkout, and runs the main job from each.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages "${packaging_packages[@]}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r examples "$work/examples"

# run_main_job PREFIX
run_main_job() {
  local status=0
  rm -rf "$work/examples/out"
  (cd "$work" && "$1/bin/gpudiff" --quiet --manifest examples/jobs.json >summary.txt) || status=$?
  ((status == 1)) # The example's audit finds its planted fault.
  grep -q '^7 jobs: 6 ok, 1 failed' "$work/summary.txt"
  if readelf -d "$1/bin/gpudiff" | grep NEEDED | grep -vE '\[(libc\.|libm\.|ld-linux)'; then return 1; fi
  grep -q 'gpudiff audit' "$1/share/man/man1/gpudiff.1"
  test -s "$1/share/gpudiff/manifest.schema.json"
  bash -c 'source "$0"; COMP_WORDS=(gpudiff diff --che) COMP_CWORD=2; _gpudiff; [[ $COMPREPLY == --check ]]' \
    "$1/share/bash-completion/completions/gpudiff"
  echo "ok: $1"
}

configure build -DGPUDIFF_GPUS=all >/dev/null
build build gpudiff
cpack --config build/CPackConfig.cmake -B "$work/packages" >/dev/null
mkdir "$work/tar"
tar -xf "$work"/packages/*.tar.gz -C "$work/tar" --strip-components=1
run_main_job "$work/tar"
[[ $(dpkg-deb --field "$work"/packages/*.deb Depends) =~ ^libc6\ [^,]*$ ]]
dpkg-deb --extract "$work"/packages/*.deb "$work/deb"
run_main_job "$work/deb/usr"

# This build's folder and pip's are as deep as build/ and have its flags, so that a ccache has their objects already.
warnings=GPUDIFF_WERROR=$(sed -n 's/^GPUDIFF_WERROR:BOOL=//p' build/CMakeCache.txt)
cpu_build=$(mktemp -d build-XXXXXX)
trap 'rm -rf "$work" "$cpu_build"' EXIT
configure "$cpu_build" -DGPUDIFF_CUDA=OFF -DGPUDIFF_TESTS=OFF "-D$warnings" >/dev/null
quietly build "$cpu_build" gpudiff
cmake --install "$cpu_build" --prefix "$work/installed" >/dev/null
rm -rf "$cpu_build"
if grep -rF "$PWD/" "$work"/installed --include='*.cmake'; then exit 1; fi
run_main_job "$work/installed"

for prefix in "$work/installed" "$work/tar"; do
  rm -rf "$work/client"
  cmake -S "$work/examples/library" -B "$work/client" -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
  quietly build "$work/client"
  "$work/client/describe_checkpoint" tests/fixtures/sharded | grep '"median"' >/dev/null
  echo "ok: find_package(gpudiff) in $prefix"
done

# run_from_python NAME PIP_ARGUMENT...
run_from_python() {
  local home=$work/$1 status=0
  shift
  /usr/bin/python3 -m venv "$home"
  (cd "$work" && "$home/bin/pip" install --quiet "$@")
  rm -rf "$work/examples/out"
  (cd "$work" && "$home/bin/gpudiff" --quiet --manifest examples/jobs.json >summary.txt) || status=$?
  ((status == 1))
  grep -q '^7 jobs: 6 ok, 1 failed' "$work/summary.txt"
  rm -rf "$work/examples/out"
  (cd "$work" && "$home/bin/python" -) <tests/interop/installed_package.py
  echo "ok: $home"
}

pip_settings=(--config-settings={build-dir=build,"cmake.define.$warnings"})
CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt) # Python would call it by another name.
export CXX TMPDIR=$work CCACHE_BASEDIR=$work PIP_CACHE_DIR=$work/pip-cache
unset PIP_NO_CACHE_DIR
# pip keeps the wheel that it builds from an address with a commit, so one build serves both installs.
run_from_python from-git "${pip_settings[@]}" "git+file://$PWD@$(git rev-parse HEAD)"
wheel=$("$work/from-git/bin/pip" cache list gpudiff --format=abspath)
[[ $wheel == */gpudiff-*-py3-none-linux_*.whl ]]
run_from_python from-wheel --no-index "$wheel"
