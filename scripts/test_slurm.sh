#!/usr/bin/env bash
# Holds `gpudiff submit` on a real Slurm to a local run. Needs root.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages munge slurm-client slurmctld slurmd
configure build >/dev/null
build build gpudiff
use_python
scripts/with_slurm.sh python -m pytest -q tests/slurm
