// The instruction sets that kernels are compiled for. Include it before any Highway header.
#pragma once

// Kernels keep arrays of vectors, which scalable targets forbid, and need 128 bits. The other
// targets left out add no instruction that the kernels use.
#define HWY_DISABLED_TARGETS                                                            \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SCALAR | HWY_SSSE3 | \
   HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR)
