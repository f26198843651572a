#include "layout/query_sample.h"

#include <cmath>

namespace pgdisk {
namespace {

constexpr int kValueBits = 16;

// A scale, and then the values.
size_t bytes_per_query(size_t dims) { return sizeof(float) + dims * sizeof(int16_t); }

}  // namespace

QuerySample::QuerySample(Index& index)
    : dims_(index.shape().dims), blob_(index.pages(), index.meta().sample_root) {
  if (blob_.read(0, sizeof sizes_, &sizes_) &&
      (sizes_.held_out > sizes_.count || sizes_.count > capacity(index.shape()))) {
    throw Damage(index.meta().sample_root, "impossible sizes in the sample of queries that begins");
  }
}

size_t QuerySample::capacity(const Shape& shape) {
  return (Blob::kMostPages * Blob::kBytesPerPage - sizeof(Sizes)) / bytes_per_query(shape.dims);
}

void QuerySample::replace(Index& index, size_t count, size_t held_out, Source source) {
  const size_t dims = index.shape().dims;
  BlobWriter writer(index, &Metapage::sample_root);
  const Sizes sizes{static_cast<uint32_t>(count), static_cast<uint32_t>(held_out)};
  writer.append(&sizes, sizeof sizes);
  simd::Aligned<float> point;
  std::vector<int16_t> values(dims);
  for (size_t number = 0; number < count; ++number) {
    source(number, point);
    const float scale = simd::quantize(point.data(), dims, kValueBits, values.data());
    writer.append(&scale, sizeof scale);
    writer.append(values.data(), dims * sizeof(int16_t));
  }
  writer.finish();
}

bool QuerySample::read(size_t number, simd::Aligned<float>& point) const {
  std::vector<uint8_t> bytes(bytes_per_query(dims_));
  if (!blob_.read(sizeof(Sizes) + number * bytes.size(), bytes.size(), bytes.data())) return false;
  const auto scale = load_unaligned<float>(bytes.data());
  point.resize(dims_);
  for (size_t dim = 0; dim < dims_; ++dim) {
    const auto value = load_unaligned<int16_t>(&bytes[sizeof scale + dim * sizeof(int16_t)]);
    point[dim] = scale * static_cast<float>(value);
  }
  return std::isfinite(simd::dot(point.data(), point.data(), dims_));
}

}  // namespace pgdisk
