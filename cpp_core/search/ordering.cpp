#include "search/ordering.h"

#include <algorithm>
#include <utility>

namespace pgdisk {

void Ordering::start(const CoreQuery& query, size_t memory_bytes) {
  query_ = query;
  largest_batch_ = memory_bytes / (8 * sizeof(PendingRow)) + 1;
  settled_ = 0;
  has_prefetched_ = false;
}

Batch Ordering::next_batch() const {
  const uint64_t expected = query_.expected_rows == 0 ? kUsualRowCount : query_.expected_rows;
  uint64_t size = settled_ < expected ? expected - settled_ : settled_ / 5 + 4;
  // Without resuming, the first batch is the last, and holds all that the pool does.
  if (!query_.resume) size = std::max<uint64_t>(size, query_.pool);
  return {settled_, std::min<uint64_t>(size, largest_batch_)};
}

bool Ordering::try_to_settle(Batch batch, bool is_cold, std::vector<PendingRow>& out) {
  pending_.sort(batch.count);
  if (is_cold && !std::exchange(has_prefetched_, true)) pending_.prefetch(batch.count);

  // Past the expected rows, something filters them, and the boundary may fall anywhere. What
  // matters then is that no row is far from its rank.
  const size_t tolerated = settled_ >= query_.expected_rows ? settled_ / 8 : 0;
  const bool rechecked = query_.order == CORE_ORDER_STRICT
                             ? pending_.recheck_all(batch.count)
                             : pending_.recheck_boundary(batch.count, tolerated);
  if (rechecked) return false;

  pending_.take(batch.count, out);
  settled_ += out.size();
  has_prefetched_ = false;
  return true;
}

}  // namespace pgdisk
