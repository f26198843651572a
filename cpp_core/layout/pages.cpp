#include "layout/pages.h"

namespace pgdisk {

void PageLocks::stage(uint32_t block, size_t offset, std::span<const uint8_t> bytes) {
  writes_.push_back({locks_.at(position(block)).handle(), static_cast<uint16_t>(offset),
                     static_cast<uint16_t>(bytes.size()), nullptr});
  staged_.append_range(bytes);
}

void PageLocks::commit() {
  if (writes_.empty()) return;
  const uint8_t* bytes = staged_.data();
  for (CoreWrite& write : writes_) write.bytes = std::exchange(bytes, bytes + write.length);
  if (count_ > 1) {
    std::ranges::stable_sort(writes_, {}, [&](const CoreWrite& write) {
      return std::ranges::find(locks_, write.handle, &PageLock::handle);
    });
  }
  pages_.call(pages_.host_.write, writes_.data(), static_cast<int>(writes_.size()));
  writes_.clear();
  staged_.clear();
}

}  // namespace pgdisk
