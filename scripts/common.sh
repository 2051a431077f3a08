#!/usr/bin/env bash
# Sourced by the other scripts. It moves to the project's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/gpudiff

# Installs those of the Debian or Ubuntu packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; make sure that these are installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

library_packages=(libaec-dev libcurl4-openssl-dev libcxxopts-dev libeigen3-dev libfmt-dev libhdf5-dev libhwy-dev
  libpcre2-dev libpugixml-dev libspdlog-dev libssl-dev libutf8proc-dev libxxhash-dev libzstd-dev rapidjson-dev
  zlib1g-dev)
# shellcheck disable=SC2034 # The scripts that source this one use them.
{
  lint_packages=(git clang-format clang-tidy shellcheck)
  interop_packages=(chromium git libreoffice-calc openssl zsh)
  packaging_packages=(git file dpkg-dev python3 python3-venv)
}

# shellcheck disable=SC2120 # Further packages are optional.
install_build_packages() {
  install_packages g++ cmake ninja-build "${library_packages[@]}" "$@"
}

# shellcheck disable=SC2120
install_test_packages() {
  install_build_packages libgtest-dev libgmock-dev libcurl4 python3 "$@"
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@") || { echo "$output" && return 1; }
}

# configure FOLDER [CMAKE_ARGUMENT...]. A folder that is already set up keeps its generator.
configure() {
  local folder=$1 generator=()
  shift
  [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B "$folder" "${generator[@]}" "$@"
}

# build FOLDER [TARGET...]. The largest units take over 2 GB each to compile.
build() {
  local folder=$1 fitting
  shift
  fitting=$(awk '/^MemAvailable/ { print int($2 / 2500000) }' /proc/meminfo)
  cmake --build "$folder" --parallel $((fitting < 1 ? 1 : fitting < $(nproc) ? fitting : $(nproc))) --target "${@:-all}"
}

# Puts a Python with torch and scripts/requirements.txt first on the PATH, making it on first use.
use_python() {
  local home
  home=$cache/python-$(sha256sum scripts/requirements.txt | cut -c1-12)
  if [[ ! -e $home/complete ]]; then
    rm -rf "$home"
    if command -v micromamba >/dev/null; then
      # conda-forge has a torch without the gigabytes of CUDA libraries that PyPI's needs.
      micromamba create -q -y -p "$home" -c conda-forge python=3.11 pip 'pytorch-cpu=2.13' >&2
    else
      install_packages python3 python3-venv
      python3 -m venv "$home"
    fi
    "$home/bin/python" -m pip install -q -r scripts/requirements.txt >&2 || return
    touch "$home/complete"
  fi
  export PATH=$home/bin:$PATH
}

# Puts SeaweedFS, a real S3 server, on the PATH. Without micromamba, the tests that need it are skipped.
use_seaweedfs() {
  local home=$cache/seaweedfs
  if command -v weed >/dev/null || ! command -v micromamba >/dev/null; then return; fi
  [[ -x $home/bin/weed ]] || micromamba create -q -y -p "$home" -c conda-forge 'seaweedfs=4' >&2
  export PATH=$PATH:$home/bin
}
