#!/usr/bin/env bash
# Holds build/gpudiff to the real libraries, servers and programs that it works with. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages "${interop_packages[@]}"
configure build >/dev/null
build build gpudiff gpudiff_live
use_python
use_seaweedfs
# A file's tests share their servers and models, so each file stays with one worker.
OMP_NUM_THREADS=1 python -m pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile tests/interop "$@"
