#include "build/row_loader.h"

#include <algorithm>

#include "base/random.h"
#include "quantize/centre_finder.h"

namespace pgdisk {
namespace {

constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kRowsPerTask = 64;
constexpr size_t kRowsForCentre = 63;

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
  std::memset(point.edit(0).mutable_bytes(), 0, point.stride());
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
  build_.codec.set_centre(median_of(sample, dims).data());
  has_centre_ = true;
}

// For the row codes. The points are rounded already, and keep the first centre.
void RowLoader::find_later_centres() {
  Codec& codec = build_.codec;
  const size_t dims = codec.dims();
  Points points(build_.shape());
  const uint64_t total = points_->size() / points.stride();
  if (total < 4 * kRowsSampledForCentres) return;

  points.resize(kRowsSampledForCentres);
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
  find_centres(codec.centres(), sample, dims, kLeastSampledRowsOfCluster,
               [&](const float* centre) { codec.add_centre(centre); });
}

void RowLoader::convert(Batch& batch, size_t task) const {
  PointMaker maker(build_.codec);
  const size_t end = std::min((task + 1) * kRowsPerTask, batch.rows.size());
  for (size_t i = task * kRowsPerTask; i < end; ++i) {
    batch.placements[i] = maker.make(batch.rows[i], batch.keys[i],
                                     &batch.vectors[i * source_bytes_], batch.points.edit(i));
  }
}

}  // namespace pgdisk
