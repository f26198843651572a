#include "layout/directory.h"

namespace pgdisk {

void Directory::read(CoreRow low, CoreRow end, FunctionRef<bool(RowKey)> use) const {
  for (;; tree_.pages().yield()) {
    tree_.read(low, 0, [&](RowPage leaf, uint32_t block) {
      for (size_t at = leaf.find(low); at < leaf.size() && leaf.key(at).row() < end; ++at) {
        const RowKey entry = leaf.key(at);
        if (entry.row() < low) throw Damage(block, "keys out of order");
        if (entry.target != kNoId && !use(entry)) end = 0;
      }
      low = leaf.header().high;
    });
    if (low >= end) return;
  }
}

GraphRoot Directory::find(CoreKey key) const {
  GraphRoot root(key);
  read(place_of(key, Part{}), place_of(key + 1, Part{}), [&](RowKey entry) {
    root[static_cast<Part>(entry.row() % kParts)] = entry.target;
    return true;
  });
  return root;
}

std::optional<CoreKey> Directory::next_key(CoreKey first) const {
  std::optional<CoreKey> found;
  if (first >= CORE_KEY_LIMIT) return found;
  read(place_of(first, Part{}), kEndOfRows, [&](RowKey entry) {
    found = entry.row() / kParts;
    return false;
  });
  return found;
}

void Directory::set(CoreKey key, Part part, uint32_t value) {
  const CoreRow place = place_of(key, part);
  const RowEntry entry{place, value, Kind::kNode, nullptr};
  value == kNoId ? tree_.remove({&place, 1}) : tree_.put(std::span(&entry, 1));
}

}  // namespace pgdisk
