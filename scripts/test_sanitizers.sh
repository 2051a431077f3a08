#!/usr/bin/env bash
# Runs the product on emulated CUDA under the sanitizers, and shows that planted faults are caught.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages libgtest-dev libgmock-dev python3

# sanitized FOLDER SANITIZERS
sanitized() {
  configure "$1" -DCMAKE_BUILD_TYPE=None -DGPUDIFF_GPUS=present "-DGPUDIFF_SANITIZE=$2" >/dev/null
  build "$1" gpudiff_tests >/dev/null
  if [[ ! -x $1/gpudiff_emulated ]]; then
    echo "The CUDA emulation was not built: it needs the CUDA 13 toolkit on x86-64." >&2
    exit 1
  fi
}

# Everything, with stream work as late as is legal.
sanitized build/asan address,undefined
ctest --test-dir build/asan --parallel "$(nproc)" --output-on-failure --no-tests=error -E '^gpu\.|NOT_BUILT' | tail -n 40
python3 scripts/plant_faults.py build/asan

# What has threads or streams, with random delays. TSan cannot map its memory under the widest address randomisation.
sanitized build/tsan thread
GPUDIFF_EMULATION_SEED=1 TSAN_OPTIONS=halt_on_error=1 setarch -R ctest --test-dir build/tsan --parallel "$(nproc)" \
  --output-on-failure --no-tests=error -E '^gpu\.' \
  -R 'self_test/cuda|slots_in_flight.*/cuda|histogram_runs.*/cuda|walks_k|frames|checksums|manifests|spread_over|sharing_jobs|shared_a_lost|output_folders|merging|lora_files|cached_ranges' | tail -n 40
