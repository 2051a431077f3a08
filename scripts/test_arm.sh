#!/usr/bin/env bash
# Cross-builds for aarch64. Under qemu it runs the kernel tests, and holds that binary's results to this machine's.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages g++-aarch64-linux-gnu qemu-user python3
root=$cache/arm64-$(printf '%s' "${library_packages[*]}" | sha256sum | cut -c1-12)
if [[ ! -e $root/complete ]]; then
  # Unpacked beside the system, whose own architectures stay as they are.
  mkdir -p "$root/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
    -o "Dir::State::Lists=$root/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$root")
  "${apt[@]}" update
  (cd "$root" && "${apt[@]}" download "${library_packages[@]}" libgtest-dev libgmock-dev)
  for package in "$root"/*.deb; do dpkg-deb --extract "$package" "$root"; done
  touch "$root/complete"
fi

configure build >/dev/null
build build gpudiff
configure build/arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  "-DCMAKE_FIND_ROOT_PATH=$root" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
  -DGPUDIFF_CUDA=OFF -DGPUDIFF_WERROR=ON >/dev/null
quietly build build/arm gpudiff gpudiff_kernel_tests

# The oldest kind of core, so that a newer instruction would be caught.
emulator=(qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu)
"${emulator[@]}" build/arm/gpudiff_kernel_tests --gtest_list_tests | grep /neon >/dev/null
"${emulator[@]}" build/arm/gpudiff_kernel_tests --gtest_brief=1
python3 tests/arm/same_results.py "$PWD/build/gpudiff" "${emulator[@]}" "$PWD/build/arm/gpudiff"
