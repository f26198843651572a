#include "build/row_loader.h"

#include <algorithm>

#include "base/random.h"
#include "quantize/centre_finder.h"

namespace pgdisk {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kRowsPerTask = 64;
constexpr size_t kRowsForCentre = 63;

// Codes cannot tell apart the rows of a tight cluster far from their centre, so a pass reads all of
// their records. That matters only if it holds more than about a fiftieth of the rows.
constexpr size_t kRowsForLaterCentres = 256;
constexpr size_t kLeastRowsOfCluster = 5;

}  // namespace

RowLoader::RowLoader(BuildContext& build, Spool& lists)
    : build_(build),
      source_bytes_(build.codec.space().source_bytes()),
      batch_rows_(kBatchBytes / std::max(source_bytes_, Points::stride_for(build.shape()))),
      points_(std::make_unique<Spool>(build.spools)),
      listed_(std::make_unique<Spool>(build.spools)),
      chains_{ListChain(lists, build.shape(), Kind::kExtremeList),
              ListChain(lists, build.shape(), Kind::kZeroList),
              ListChain(lists, build.shape(), Kind::kNullList)},
      filling_{{}, {}, {}, {}, Points(build.shape())},
      converting_(filling_) {}

void RowLoader::add(CoreRow row, CoreKey key, const void* vector) {
  rows_.add(row);
  if (vector == nullptr) return add_listed(row, key, Placement::kNull);
  const auto* bytes = static_cast<const uint8_t*>(vector);
  filling_.rows.push_back(row);
  filling_.keys.push_back(key);
  filling_.vectors.insert(filling_.vectors.end(), bytes, bytes + source_bytes_);
  if (filling_.rows.size() == batch_rows_) submit();
}

void RowLoader::add_listed(CoreRow row, CoreKey key, Placement placement) {
  if (!build_.shape().has_keys()) return chain(placement).add(row);
  Points point(build_.shape());
  point.resize(1);
  point.edit(0).initialize(list_for(placement).kind);
  point.edit(0).set_key(key);
  point.edit(0).set_row(0, row);
  point.append_to(*listed_);
}

std::unique_ptr<Spool> RowLoader::finish() {
  submit();
  collect();
  if (Metapage::version_for(build_.options) > 1) find_later_centres();
  return std::move(points_);
}

void RowLoader::submit() {
  collect();
  std::swap(filling_, converting_);
  if (!has_centre_) choose_centre(converting_);
  const size_t count = converting_.rows.size();
  converting_.placements.resize(count);
  converting_.points.resize(count);
  job_.emplace(build_.workers, divide_up(count, kRowsPerTask),
               [this](size_t task, size_t) { convert(converting_, task); });
}

void RowLoader::collect() {
  if (!job_) return;
  job_->finish([] {});
  job_.reset();
  for (size_t i = 0; i < converting_.rows.size(); ++i) {
    if (converting_.placements[i] == Placement::kInGraph) {
      points_->append(converting_.points[i].bytes(), converting_.points.stride());
    } else {
      add_listed(converting_.rows[i], converting_.keys[i], converting_.placements[i]);
    }
  }
  converting_.rows.clear();
  converting_.keys.clear();
  converting_.vectors.clear();
}

// The centre only lends precision, so the median of some early rows will do.
void RowLoader::choose_centre(const Batch& batch) {
  const size_t dims = build_.codec.dims();
  simd::Aligned<float> point;
  std::vector<float> sample;
  // All of them, if the evenly spaced ones have no place in the graph.
  for (const size_t step : {batch.rows.size() / kRowsForCentre + 1, size_t{1}}) {
    for (size_t i = 0; i < batch.rows.size() && sample.size() < kRowsForCentre * dims; i += step) {
      if (build_.codec.space().map(&batch.vectors[i * source_bytes_], Role::kRow, point) ==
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
  build_.codec.set_centre(point.data());
  has_centre_ = true;
}

// For the row codes. The points are rounded already, and keep the first centre.
void RowLoader::find_later_centres() {
  Codec& codec = build_.codec;
  const size_t dims = codec.dims();
  Points points(build_.shape());
  const uint64_t total = points_->size() / points.stride();
  if (total < 4 * kRowsForLaterCentres) return;

  points.resize(kRowsForLaterCentres);
  std::vector<float> sample;
  sample.reserve(points.size() * dims);
  Random random(0);
  for (size_t i = 0; i < points.size(); ++i) {
    points.load(*points_, random.below(total), 1, i);
    size_t twin = 0;
    while (!points[twin].has_same_vector(points[i])) ++twin;
    if (twin < i) continue;
    sample.resize(sample.size() + dims);
    codec.decode(points[i], &sample[sample.size() - dims]);
  }
  Centres centres = codec.centres();
  CentreFinder finder(centres, sample, dims);
  for (size_t at = 0; at < sample.size(); at += dims) {
    build_.yield();
    const std::vector<float> centre = finder.find_near(&sample[at], kLeastRowsOfCluster);
    if (centre.empty()) continue;
    centres.add(centre.data(), dims);
    finder.note_new_centre();
    codec.add_centre(centre.data());
  }
}

void RowLoader::convert(Batch& batch, size_t task) const {
  const Codec& codec = build_.codec;
  simd::Aligned<float> point;
  std::vector<float> scratch(codec.dims());
  const size_t end = std::min((task + 1) * kRowsPerTask, batch.rows.size());
  for (size_t i = task * kRowsPerTask; i < end; ++i) {
    batch.placements[i] = codec.space().map(&batch.vectors[i * source_bytes_], Role::kRow, point);
    if (batch.placements[i] != Placement::kInGraph) continue;
    const MutableRecord record = batch.points.edit(i);
    record.initialize(Kind::kNode);
    codec.store(point.data(), record, scratch.data());
    record.set_key(batch.keys[i]);
    record.set_row(0, batch.rows[i]);
  }
}

}  // namespace pgdisk
