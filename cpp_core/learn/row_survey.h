// What an even sample of the nodes tells of an index's rows.
#pragma once

#include <vector>

#include "layout/index.h"

namespace pgdisk {

struct RowSurvey {
  // Reads a fixed number of records.
  explicit RowSurvey(Index& index);

  // Of the vectors, as decode_vector gives them, leaving out the very long ones.
  std::vector<float> mean;
  // If not, inner product ranks the rows as cosine does, and their edges suit it already.
  bool has_uneven_norms = false;
};

// Gives an index by inner product a new filter for its queries (quantize/denoiser.h), unless that
// would take too much memory, or too long beside a build.
void fit_filter(Index& index, const RowSurvey& survey, size_t memory_bytes);

}  // namespace pgdisk
