#!/usr/bin/env bash
# Runs the product on emulated CUDA under the sanitizers.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_test_packages

# sanitized FOLDER SANITIZERS
sanitized() {
  configure "$1" -DCMAKE_BUILD_TYPE=None -DGPUDIFF_GPUS=present "-DGPUDIFF_SANITIZE=$2" >/dev/null
  quietly build "$1" gpudiff_tests
  if [[ ! -x $1/gpudiff_emulated ]]; then
    echo "The CUDA emulation was not built: it needs the CUDA 13 toolkit on x86-64." >&2
    exit 1
  fi
}

# Everything, with stream work as late as is legal.
sanitized build/asan address,undefined
ctest --test-dir build/asan --parallel "$(nproc)" --output-on-failure --no-tests=error -E '^gpu\.|NOT_BUILT' | tail -n 40

# What has threads or streams, with random delays. TSan cannot map its memory under the widest address randomisation.
sanitized build/tsan thread
threaded=(sanitizer_reports self_test/cuda 'slots_in_flight.*/cuda' 'histogram_runs.*/cuda' walks_k frames checksums
  reading_ahead sharing_jobs shared_a_lost auditing audit_descent audit_layouts audit_records resuming manifests spread_over output_folders
  merging lora_files cached_ranges)
GPUDIFF_EMULATION_SEED=1 setarch -R ctest --test-dir build/tsan --parallel "$(nproc)" --output-on-failure \
  --no-tests=error -E '^gpu\.' -R "$(IFS='|' && echo "${threaded[*]}")" | tail -n 40
