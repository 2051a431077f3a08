#!/usr/bin/env bash
# Fuzzes each parser under ASan and UBSan, starting from the test fixtures. Findings go to build/fuzz/findings.
#   fuzz.sh            a short, seeded pass
#   fuzz.sh SECONDS    that long for each parser
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages clang libclang-rt-dev
configure build/fuzz -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-gline-tables-only \
  -DGPUDIFF_CUDA=OFF -DGPUDIFF_TESTS=OFF -DGPUDIFF_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
build build/fuzz fuzzers

if (($#)); then effort=("-max_total_time=$1"); else effort=(-seed=1 -runs=20000 -max_total_time=15); fi

fuzz() {
  local name=$1 corpus=build/fuzz/corpus/$1 log=build/fuzz/$1.log
  shift
  mkdir -p "$corpus" build/fuzz/findings
  cp "$@" "$corpus"
  if "build/fuzz/${name}_fuzzer" "${effort[@]}" -max_len=32768 -timeout=10 -malloc_limit_mb=512 \
    "-artifact_prefix=build/fuzz/findings/$name-" "$corpus" >"$log" 2>&1; then
    echo "$name: $(tail -n 1 "$log")"
  else
    tail -n 40 "$log"
    return 1
  fi
}

# A seed is a fixture's config, a zero byte and its weights.
fuzz_packed() {
  local seeds=build/fuzz/seeds/packed config
  mkdir -p "$seeds"
  for config in tests/fixtures/packed/*/model/config.json; do
    cat "$config" <(printf '\0') "${config%/*}/model.safetensors" >"$seeds/$(basename "${config%/model/*}")"
  done
  fuzz packed "$seeds"/*
}

status=0
{
  fuzz pickle tests/fixtures/torch/legacy* tests/fixtures/objects/legacy.pt &&
    fuzz safetensors tests/fixtures/model.safetensors &&
    fuzz index tests/fixtures/sharded/*.json && fuzz dcp tests/fixtures/dcp/.metadata &&
    fuzz folder tests/fixtures/seeds/folder_* &&
    fuzz ranks tests/fixtures/zero/stage2/*/mp_rank_00* tests/fixtures/zero/stage3/*/*pp_rank_0_* \
      tests/fixtures/zero/stage2_short* tests/fixtures/ranks/{fsdp_and_tensor_parallel/rank0.pt,*/model-rank-0.pt} \
      tests/fixtures/ranks/{*/shard-00001*,*/__0_0.distcp,megatron/*/mp_rank_00/*}
} &
first_half=$!
fuzz zip tests/fixtures/torch/zip* tests/fixtures/objects/{zip_protocol4,hidden,two_models}.pt &&
  fuzz gguf tests/fixtures/gguf/*.gguf && fuzz manifest examples/jobs.json &&
  fuzz exact_delta tests/fixtures/seeds/exact_delta && fuzz workbook tests/fixtures/seeds/workbook* || status=1
fuzz_packed && fuzz adapter tests/fixtures/seeds/adapter || status=1
wait "$first_half" || status=1
exit "$status"
