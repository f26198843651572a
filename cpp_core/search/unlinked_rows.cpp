#include "search/unlinked_rows.h"

#include "layout/backlog.h"

namespace pgdisk {

void UnlinkedRows::start(const float* point, float deviations, const DenoisedQuery* denoised) {
  const Codec& codec = index_.codec();
  waiting_.clear();
  Backlog(index_).for_each_page([&](std::span<const Backlog::Entry> entries) {
    if (waiting_.empty()) {
      ranker_.aim(codec.row_code(), codec.space(), codec.shape().metric, point, deviations,
                  denoised);
    }
    products_.clear();
    for (const Backlog::Entry& entry : entries) {
      if (scope_.covers(entry.key))
        products_.push_back(ranker_.multiply(codec.centres(), entry.code));
    }
    auto product = products_.begin();
    for (const Backlog::Entry& entry : entries) {
      if (scope_.covers(entry.key))
        waiting_.emplace_back(ranker_.rank(entry.code, *product++), entry.id);
    }
  });
  rows_ranked_ += waiting_.size();
}

bool UnlinkedRows::queue_below(float bound, BeamSearch& search) {
  const Ranked limit(bound, 0);
  return std::erase_if(waiting_, [&](Ranked row) {
           if (row < limit) search.queue(row, row.tag());
           return row < limit;
         }) > 0;
}

}  // namespace pgdisk
