#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to CMake.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_test_packages
configure build -DGPUDIFF_GPUS=all "$@"
build build
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error --progress
