#include "update/centre_upkeep.h"

#include <algorithm>
#include <vector>

#include "base/random.h"
#include "quantize/centre_finder.h"

namespace pgdisk {
namespace {

constexpr uint64_t kRowsPerCheck = 32;
constexpr size_t kSampleSize = 16;
// A quarter of the sample, since rows of a new kind may be filling gaps between old ones.
constexpr size_t kLeastMembers = 4;

// Rows that lie together in the table were mostly written together.
std::vector<Id> nodes_before(Index& index, CoreRow row) {
  std::vector<Id> ids;
  index.row_table()->read(row, 0, [&](RowPage leaf, uint32_t) {
    for (size_t i = leaf.find(row); i-- > 0 && ids.size() < kSampleSize;) {
      const RowEntry entry = leaf.entry(leaf.key(i));
      if (entry.id != kNoId && entry.code != nullptr && !std::ranges::contains(ids, entry.id)) {
        ids.push_back(entry.id);
      }
    }
  });
  std::erase_if(ids, [&](Id id) { return !index.store().is_in_file(id); });
  return ids;
}

// Adds none if another insert has added one since they were chosen, perhaps for the same rows.
void add_centres(Index& index, std::span<const float> centres) {
  if (centres.empty()) return;
  const size_t known = index.codec().centres().size();
  const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE);
  index.refresh();
  if (index.codec().centres().size() != known) return;
  for (size_t at = 0; at < centres.size(); at += index.shape().dims) index.add_centre(&centres[at]);
}

}  // namespace

void ensure_centre(Index& index, const float* point) {
  if (index.meta().has_centre != 0) return;
  const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE);
  index.refresh();
  if (index.meta().has_centre == 0) index.set_centre(point);
}

void adapt_centres(Index& index, std::span<const float> sample, uint64_t rows) {
  if (sample.empty()) return;
  const size_t dims = index.shape().dims;
  if (index.meta().has_centre == 0) ensure_centre(index, median_of(sample, dims).data());

  // A cluster must be a fair share of the whole index, or batch after batch would use up the
  // centres. A quarter of the batch always is, as it would be for single rows.
  const uint64_t all_rows =
      std::max<uint64_t>(rows + index.meta().live_records, 4 * kRowsSampledForCentres);
  const size_t least_members =
      std::min<uint64_t>(kLeastSampledRowsOfCluster * all_rows / rows,
                         std::max(sample.size() / dims / 4, kLeastMembers));
  std::vector<float> centres;
  find_centres(index.codec().centres(), sample, dims, least_members,
               [&](const float* centre) { centres.append_range(std::span(centre, dims)); });
  add_centres(index, centres);
}

void consider_new_centre(Index& index, CoreRow row, const float* point, bool is_coarse) {
  if (index.row_table() == nullptr) return;
  // The first centre is only the first row, so the next rows are all checked.
  const bool is_young = index.meta().live_records < kRowsPerCheck;
  if (!is_young && !is_coarse && Random(row).below(kRowsPerCheck) != 0) return;

  const std::vector<Id> ids = nodes_before(index, row);
  if (ids.size() < kLeastMembers) return;
  const Codec& codec = index.codec();
  std::vector<float> sample;
  index.store().prefetch(ids);
  for (const Id id : ids) {
    const LockedRecord node = index.store().read(id);
    if (!node->is_live_node() && !node->is_unlinked()) continue;
    sample.resize(sample.size() + codec.dims());
    codec.decode(node.record, &sample[sample.size() - codec.dims()]);
  }
  add_centres(index,
              CentreFinder(codec.centres(), sample, codec.dims()).find_near(point, kLeastMembers));
}

}  // namespace pgdisk
