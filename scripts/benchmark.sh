#!/usr/bin/env bash
# Makes the benchmark inputs and measures gpudiff beside the read and write floors. See --help.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages time
configure build >/dev/null
build build gpudiff gpudiff_floor >&2
use_python
PYTHONPATH=scripts python -m benchmarks.run "$@"
