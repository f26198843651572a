#include "build/row_table_writer.h"

#include "layout/row_table.h"

namespace pgdisk {

RowTableWriter::RowTableWriter(BuildContext& build, const Geometry& geometry, uint32_t first_block,
                               RowRange rows, size_t code_bytes)
    : geometry_(geometry),
      code_bytes_(code_bytes),
      rows_(rows),
      sorter_(build, rows, code_bytes),
      closed_pages_(build.spools),
      root_(geometry_.usable_block(first_block)),
      last_block_(root_) {}

uint32_t RowTableWriter::estimate_leaves(uint64_t records) const {
  const uint64_t bytes =
      rows_.count * sizeof(RowKey) + std::min(rows_.count, records) * code_bytes_;
  return 1 + bytes / (RowTable::kSettledBytes - (sizeof(RowKey) + code_bytes_) / 2);
}

RowPageBuffer& RowTableWriter::page_with_room(size_t level, CoreRow row, size_t bytes) {
  if (level == levels_.size()) {
    levels_.push_back({0, std::make_unique<RowPageBuffer>(code_bytes_)});
    levels_.back().page->reset(level, kEndOfRows);
  }
  if (levels_[level].page->used_bytes() + bytes > RowTable::kSettledBytes) close_page(level, row);
  return *levels_[level].page;
}

// The next page of its level begins at `high`.
void RowTableWriter::close_page(size_t level, CoreRow high) {
  RowPageBuffer& page = *levels_[level].page;
  page.header().high = high;
  closed_pages_.append(page.bytes(), CORE_PAGE_BYTES);
  page.reset(level, kEndOfRows);
  last_block_ = geometry_.usable_block(last_block_ + 1);

  const RowKey key(std::exchange(levels_[level].low, high), 0, last_block_);
  RowPageBuffer& parent = page_with_room(level + 1, key.row(), sizeof key);
  parent.insert_key(parent.size(), key);
}

uint32_t RowTableWriter::close() {
  page_with_room(0, 0, 0);
  sorter_.finish([&](std::span<const RowEntry> entries) {
    for (const RowEntry& entry : entries) {
      page_with_room(0, entry.row, levels_.front().page->bytes_for(entry)).append(entry);
    }
  });
  for (size_t level = 0; level + 1 < levels_.size(); ++level) close_page(level, kEndOfRows);
  return last_block_ + 1;
}

void RowTableWriter::write(FunctionRef<uint8_t*(uint32_t)> page_at) {
  uint32_t block = root_;
  std::memcpy(page_at(block), levels_.back().page->bytes(), CORE_PAGE_BYTES);
  for (uint64_t at = 0; at < closed_pages_.size(); at += CORE_PAGE_BYTES) {
    block = geometry_.usable_block(block + 1);
    closed_pages_.read(at, page_at(block), CORE_PAGE_BYTES);
  }
  closed_pages_.discard();
}

}  // namespace pgdisk
