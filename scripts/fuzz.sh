#!/usr/bin/env bash
# Fuzzes each parser with libFuzzer, under ASan and UBSan. Findings go to build/fuzz/findings.
#   fuzz.sh                      a short, seeded pass
#   fuzz.sh SECONDS [NAME...]    that long for each parser, or for those named
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages clang libclang-rt-dev libcurl4
configure build/fuzz -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=None \
  "-DCMAKE_CXX_FLAGS=-gline-tables-only -fsanitize-ignorelist=$PWD/tests/fuzz/ignorelist.txt" \
  -DGPUDIFF_CUDA=OFF -DGPUDIFF_TESTS=OFF -DGPUDIFF_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
build build/fuzz gpudiff_fuzzer

effort=(-seed=1 -runs=20000 -max_total_time=15)
if (($#)); then effort=("-max_total_time=$1"); fi
if (($# > 1)); then names=("${@:2}"); else mapfile -t names < <(build/fuzz/gpudiff_fuzzer); fi

# fuzz FLAG... NAME
fuzz() {
  local name=${*: -1}
  local corpus=build/fuzz/corpus/$name log=build/fuzz/$name.log
  mkdir -p "$corpus" "build/fuzz/findings/$name"
  if GPUDIFF_FUZZ_TARGET=$name build/fuzz/gpudiff_fuzzer "${@:1:$#-1}" -max_len=32768 -timeout=10 -malloc_limit_mb=512 \
    "-artifact_prefix=build/fuzz/findings/$name/" "$corpus" >"$log" 2>&1; then
    echo "$name: $(tail -n 1 "$log")"
  else
    tail -n 40 "$log"
    return 1
  fi
}

export -f fuzz
((${#names[@]}))
printf '%s\n' "${names[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz "${effort[@]}"
