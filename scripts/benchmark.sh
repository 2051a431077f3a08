#!/usr/bin/env bash
# Makes the benchmark inputs and measures gpudiff beside the read and write floors and torch. See --help.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages curl time
configure build >/dev/null
build build gpudiff gpudiff_live gpudiff_floor gpudiff_shapes >&2
use_python
PYTHONPATH=scripts:python python -m benchmarks.run "$@"
