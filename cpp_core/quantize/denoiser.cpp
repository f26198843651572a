#include "quantize/denoiser.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "simd/floats.h"
#include "simd/matrix.h"

namespace pgdisk {
namespace {

using simd::kDimensionUnit;

// In one direction, for a difference of length 1. That of a row's code is about half of this. An
// edge's is several times this, but a search averages several edges.
float code_variance(size_t dims) { return 0.25F / static_cast<float>(dims); }

}  // namespace

// The rest is e = v (S + v)^-1 q, so S e = v (q - e).
void describe_rest(const float* query, std::span<const float> mean, DenoisedQuery& denoised) {
  const size_t dims = mean.size();
  const float* point = denoised.point.data();
  std::vector<float> rest(dims);
  simd::subtract(query, 1, point, dims, rest.data());
  denoised.rest_score = -simd::dot(rest.data(), mean.data(), dims);
  denoised.rest_deviation =
      std::sqrt(code_variance(dims) * std::abs(simd::dot(rest.data(), point, dims)));
  denoised.mean_squared_norm = simd::dot(mean.data(), mean.data(), dims);
}

FilterFit::FilterFit(size_t dims) : dims_(dims), block_(dims * kBlock), matrix_(dims * dims) {}

void FilterFit::add(const float* difference) {
  const float squared_length = simd::dot(difference, difference, dims_);
  if (!std::isnormal(squared_length)) return;
  const float scale = 1 / std::sqrt(squared_length);
  for (size_t dim = 0; dim < dims_; ++dim) {
    block_[dim * kBlock + size_ % kBlock] = difference[dim] * scale;
  }
  if (++size_ % kBlock == 0) add_block();
}

void FilterFit::add_block() {
  std::vector<float> products(dims_);
  for (size_t row = 0; row < dims_; ++row) {
    simd::multiply(block_.data(), row + 1, &block_[row * kBlock], kBlock, products.data());
    for (size_t i = 0; i <= row; ++i) matrix_[row * dims_ + i] += products[i];
  }
  std::ranges::fill(block_, 0.0F);
}

// Replaces the sums of products by L, where L L^T = S + v (Cholesky).
void FilterFit::factorize(FunctionRef<void()> yield) {
  const float per_difference = 1 / static_cast<float>(std::max<size_t>(size_, 1));
  const float variance = code_variance(dims_);
  std::vector<float> sums(dims_);
  for (size_t i = 0; i < dims_; ++i) {
    yield();
    float* row = &matrix_[i * dims_];
    std::copy_n(row, i + 1, sums.begin());
    std::fill_n(row, i + 1, 0.0F);
    for (size_t j = 0; j <= i; ++j) {
      const float* other = &matrix_[j * dims_];
      const float left =
          sums[j] * per_difference - simd::dot(row, other, round_up(j + 1, kDimensionUnit));
      row[j] = j < i ? left / other[j] : std::sqrt(std::max(left, 0.0F) + variance);
    }
  }
}

// The filter is 1 - v (S + v)^-1, and that inverse holds the products of the columns of L^-1.
void FilterFit::finish(FunctionRef<void()> yield, FunctionRef<void(std::span<const int16_t>)> use) {
  add_block();
  factorize(yield);
  simd::Aligned<float> columns(dims_ * dims_);
  for (size_t j = 0; j < dims_; ++j) {
    yield();
    float* column = &columns[j * dims_];
    const size_t first = j / kDimensionUnit * kDimensionUnit;
    for (size_t i = j; i < dims_; ++i) {
      const float* row = &matrix_[i * dims_];
      const float known =
          simd::dot(row + first, column + first, round_up(i + 1, kDimensionUnit) - first);
      column[i] = ((i == j ? 1.0F : 0.0F) - known) / row[i];
    }
  }

  const float variance = code_variance(dims_);
  std::vector<float> inverse(dims_);
  std::vector<int16_t> row(dims_);
  for (size_t i = 0; i < dims_; ++i) {
    yield();
    simd::multiply(columns.data(), dims_, &columns[i * dims_], dims_, inverse.data());
    for (size_t j = 0; j < dims_; ++j) {
      const float entry = (i == j ? 1.0F : 0.0F) - variance * inverse[j];
      row[j] = static_cast<int16_t>(std::lrint(std::clamp(entry, -1.0F, 1.0F) / kFilterUnit));
    }
    use(row);
  }
}

}  // namespace pgdisk
