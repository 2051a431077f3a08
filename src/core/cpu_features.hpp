#pragma once

namespace gpudiff {

#ifdef __x86_64__
inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
}
inline bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}
/// For short bursts amid other work. Skylake and Cascade Lake, which lack VBMI, slow the whole core after each burst.
inline bool has_avx512_at_full_clock() { return has_avx512() && __builtin_cpu_supports("avx512vbmi"); }
#endif

}  // namespace gpudiff
