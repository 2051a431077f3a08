#!/usr/bin/env bash
# Fails unless the pinned transformers and diffusers still give components/loaders.json.
set -euo pipefail
source "$(dirname "$0")/common.sh"

use_python
OMP_NUM_THREADS=1 python scripts/make_loaders_table.py --check
