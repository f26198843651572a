#include "build/intake.h"

#include <algorithm>

namespace pgdisk {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kRowsPerTask = 64;
constexpr size_t kRowsForCentre = 63;

}  // namespace

Intake::Intake(Workshop& shop, Spool& lists)
    : shop_(shop),
      source_bytes_(shop.codec.space().source_bytes()),
      batch_rows_(kBatchBytes / std::max(source_bytes_, Points::stride_for(shop.shape()))),
      points_(std::make_unique<Spool>(shop.spools)),
      chains_{ListChain(lists, shop.shape(), Kind::kExtremeList),
              ListChain(lists, shop.shape(), Kind::kZeroList),
              ListChain(lists, shop.shape(), Kind::kNullList)},
      filling_{{}, {}, {}, Points(shop.shape())},
      converting_(filling_) {}

void Intake::add(CoreRow row, const void* vector) {
  rows_.add(row);
  if (vector == nullptr) return chain(Placement::kNull).add(row);
  const auto* bytes = static_cast<const uint8_t*>(vector);
  filling_.rows.push_back(row);
  filling_.vectors.insert(filling_.vectors.end(), bytes, bytes + source_bytes_);
  if (filling_.rows.size() == batch_rows_) submit();
}

std::unique_ptr<Spool> Intake::finish() {
  submit();
  collect();
  return std::move(points_);
}

void Intake::submit() {
  collect();
  std::swap(filling_, converting_);
  if (!has_centre_) choose_centre(converting_);
  const size_t count = converting_.rows.size();
  converting_.placements.resize(count);
  converting_.points.resize(count);
  job_.emplace(shop_.workers, divide_up(count, kRowsPerTask),
               [this](size_t task, size_t) { convert(converting_, task); });
}

void Intake::collect() {
  if (!job_) return;
  job_->finish([] {});
  job_.reset();
  for (size_t i = 0; i < converting_.rows.size(); ++i) {
    if (converting_.placements[i] == Placement::kInGraph) {
      points_->append(converting_.points[i].bytes(), converting_.points.stride());
    } else {
      chain(converting_.placements[i]).add(converting_.rows[i]);
    }
  }
  converting_.rows.clear();
  converting_.vectors.clear();
}

// The centre only lends precision, so the median of some early rows will do.
void Intake::choose_centre(const Batch& batch) {
  const size_t dims = shop_.codec.dims();
  simd::Aligned<float> point;
  std::vector<float> sample;
  // All of them, if the evenly spaced ones have no place in the graph.
  for (const size_t step : {batch.rows.size() / kRowsForCentre + 1, size_t{1}}) {
    for (size_t i = 0; i < batch.rows.size() && sample.size() < kRowsForCentre * dims; i += step) {
      if (shop_.codec.space().map(&batch.vectors[i * source_bytes_], Role::kRow, point) ==
          Placement::kInGraph) {
        sample.insert(sample.end(), point.data(), point.data() + dims);
      }
    }
    if (!sample.empty()) break;
  }
  if (sample.empty()) return;

  std::vector<float> column(sample.size() / dims);
  const auto median = column.begin() + static_cast<ptrdiff_t>(column.size() / 2);
  for (size_t dim = 0; dim < dims; ++dim) {
    for (size_t i = 0; i < column.size(); ++i) column[i] = sample[i * dims + dim];
    std::ranges::nth_element(column, median);
    point[dim] = *median;
  }
  shop_.codec.set_centre(point.data());
  has_centre_ = true;
}

void Intake::convert(Batch& batch, size_t task) const {
  const Codec& codec = shop_.codec;
  simd::Aligned<float> point;
  std::vector<float> scratch(codec.dims());
  const size_t end = std::min((task + 1) * kRowsPerTask, batch.rows.size());
  for (size_t i = task * kRowsPerTask; i < end; ++i) {
    batch.placements[i] = codec.space().map(&batch.vectors[i * source_bytes_], Role::kRow, point);
    if (batch.placements[i] != Placement::kInGraph) continue;
    const MutableRecord record = batch.points.edit(i);
    record.initialize(Kind::kNode);
    codec.store(point.data(), record, scratch.data());
    record.set_row(0, batch.rows[i]);
  }
}

}  // namespace pgdisk
