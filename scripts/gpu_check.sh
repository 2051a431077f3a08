#!/usr/bin/env bash
# Checks and measures the CUDA backend on a real GPU. It installs and builds nothing: it needs this tree with
# build/gpudiff, build/libgpudiff_live.so and build/gpudiff_gpu_tests from scripts/test.sh, compute-sanitizer and
# python3. Only the last step needs torch.
#   gpu_check.sh --rehearse    the same steps on the emulation, without compute-sanitizer; its rates mean nothing
set -euo pipefail
cd "$(dirname "$0")/.."
export GPUDIFF_SOURCE_DIR=$PWD

binary=build/gpudiff suite=build/gpudiff_gpu_tests torch_device=cuda megabytes=2048 checker=(compute-sanitizer)
tests='*/cuda'
if [[ ${1:-} == --rehearse ]]; then
  binary=build/gpudiff_emulated suite=build/gpudiff_tests torch_device=cpu megabytes=1 checker=(echo would run)
  tests='*self_test/cuda' # scripts/test.sh has run the others on the emulation.
  source ./scripts/common.sh
  use_python
  echo "A rehearsal: nothing below runs on a GPU."
fi

failed=()
# A step that fails or hangs does not hide the later ones. The limits add up to under ten minutes.
# gpudiff catches SIGTERM, and may be stuck in the driver, so SIGKILL follows.
step() {
  local name=$1 seconds=$2
  shift 2
  echo "=== $name"
  timeout -k 3 "$seconds" "$@" || failed+=("$name")
}

step doctor 20 "$binary" doctor --rates
if ! timeout -k 3 10 "$suite" --gtest_list_tests | grep /cuda >/dev/null; then
  echo "There is no GPU to check." >&2
  exit 2
fi
step 'kernels, and every op against the CPU' 100 "$suite" --gtest_brief=1 "--gtest_filter=$tests"
for tool in memcheck racecheck initcheck synccheck; do
  step "$tool" 55 "${checker[@]}" --tool "$tool" --error-exitcode 1 "$suite" --gtest_brief=1 \
    '--gtest_filter=*self_test/cuda:*block_decoders*/cuda:*counting*/cuda:*slots_in_flight*/cuda:*resident*figures*/cuda'
done
step 'tensors on the card' 40 env PYTHONPATH=scripts:python GPUDIFF_BINARY="$binary" \
  python3 -m gpu_rates.resident "$torch_device" "$megabytes"
step 'job rates' 180 env PYTHONPATH=scripts python3 -m gpu_rates.run "$binary" "$torch_device" "$megabytes"

if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
echo "All steps passed."
