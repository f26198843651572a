// The blob's first page holds the rows' mean, and each of the others some whole rows of the filter.
#include "layout/stored_filter.h"

#include <algorithm>
#include <cmath>

#include "layout/blob.h"
#include "simd/matrix.h"

namespace pgdisk {
namespace {

static_assert(kMostFilterDims * sizeof(float) <= Blob::kBytesPerPage);

// The rotation spreads a query evenly, so this many dimensions tell what the filter does to it.
constexpr size_t kDimsToJudgeBy = 16;
// Of the query's squared norm. It is about 0.06 at most for the difference of two rows, and below
// this share the second estimate that each edge needs costs more time than it saves.
constexpr float kLeastShareOfRest = 0.2F;

size_t rows_per_page(size_t dims) { return Blob::kBytesPerPage / (dims * sizeof(int16_t)); }

bool is_rest_large(std::span<const float> query, const float* point) {
  float whole = 0;
  float rest = 0;
  for (size_t dim = 0; dim < query.size(); ++dim) {
    whole += query[dim] * query[dim];
    rest += (query[dim] - point[dim]) * (query[dim] - point[dim]);
  }
  return rest > kLeastShareOfRest * whole;
}

}  // namespace

void store_filter(Index& index, std::span<const float> mean, FilterFit& fit) {
  // Searches go without a filter while it is written, so nothing is computed meanwhile.
  std::vector<int16_t> rows;
  rows.reserve(mean.size() * mean.size());
  fit.finish([&] { index.pages().yield(); },
             [&](std::span<const int16_t> row) { rows.append_range(row); });

  BlobWriter writer(index, &Metapage::filter_root);
  writer.append(mean.data(), mean.size_bytes());
  const size_t per_page = rows_per_page(mean.size()) * mean.size();
  for (size_t at = 0; at < rows.size(); at += per_page) {
    writer.end_page();
    writer.append(&rows[at], std::min(per_page, rows.size() - at) * sizeof(int16_t));
  }
  writer.finish();
}

bool denoise(Index& index, const float* query, DenoisedQuery& denoised) {
  const size_t dims = index.shape().dims;
  if (index.meta().filter_root == 0 || dims > kMostFilterDims) return false;
  const Blob blob(index.pages(), index.meta().filter_root);
  denoised.point.resize(dims);
  float* const point = denoised.point.data();

  const size_t per_page = rows_per_page(dims);
  const size_t pages_to_judge_by = divide_up(kDimsToJudgeBy, per_page);
  for (size_t page = 0, done = 0; done < dims; ++page) {
    if (page >= pages_to_judge_by && (page - pages_to_judge_by) % CORE_MAX_BEAM_WIDTH == 0) {
      blob.prefetch(1 + page);
    }
    const size_t count = std::min(per_page, dims - done);
    const auto multiply = [&](const uint8_t* rows) {
      simd::multiply(reinterpret_cast<const int16_t*>(rows), count, query, dims, point + done);
    };
    if (!blob.read_page(1 + page, multiply)) return false;
    for (const size_t end = done + count; done < end; ++done) point[done] *= kFilterUnit;
    if (page + 1 == pages_to_judge_by && !is_rest_large({query, done}, point)) return false;
  }

  const auto describe = [&](const uint8_t* mean) {
    describe_rest(query, {reinterpret_cast<const float*>(mean), dims}, denoised);
  };
  return is_rest_large({query, dims}, point) && blob.read_page(0, describe) &&
         std::isfinite(denoised.rest_score + denoised.rest_deviation + denoised.mean_squared_norm);
}

}  // namespace pgdisk
