// The filter of quantize/denoiser.h in an index's pages. Each query reads it there, so no process
// keeps a copy.
#pragma once

#include <span>

#include "layout/index.h"
#include "quantize/denoiser.h"

namespace pgdisk {

// Beyond this, a product with the filter would take longer than most searches.
inline constexpr size_t kMostFilterDims = 1536;

inline size_t memory_to_store_filter(size_t dims) {
  return FilterFit::memory_bytes(dims) + dims * dims * sizeof(int16_t);
}
void store_filter(Index& index, std::span<const float> mean, FilterFit& fit);

// False if the index has no filter, or if that would take little out of this query. Call it with no
// page locked.
bool denoise(Index& index, const float* query, DenoisedQuery& denoised);

}  // namespace pgdisk
