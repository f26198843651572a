#include "inspect/verify_rows.h"

#include <string>

namespace pgdisk {

void RowTableVerifier::check_tree() {
  uint16_t top = 0;
  table_.read(0, UINT16_MAX, [&](RowPage root, uint32_t) { top = root.header().level; });
  for (uint16_t level = 0; level <= top; ++level) check_level(level);
}

// Each page is reached through its parent, by the row at which the page before it ends.
void RowTableVerifier::check_level(uint16_t level) {
  RowPageBuffer copy(table_.code_bytes());
  for (CoreRow low = 0; low < kEndOfRows; low = copy.header().high) {
    index_.pages().yield();
    uint32_t block = 0;
    table_.read(low, level, [&](RowPage page, uint32_t found) {
      copy.assign(page);
      block = found;
    });
    check_page(copy, block, low);
    table_.check_against_parent(low, level);
  }
}

void RowTableVerifier::check_page(RowPage page, uint32_t block, CoreRow low) {
  const bool is_leaf = page.header().level == 0;
  if (!is_leaf && page.key(0).row() != low) throw Damage(block, "a gap in the row table");
  std::vector<bool> is_slot_used(page.header().codes);
  for (size_t i = 0; i < page.size(); ++i) {
    const RowKey key = page.key(i);
    if (key.row() < low || key.row() >= page.header().high)
      throw Damage(block, "rows out of order");
    low = key.row() + 1;
    if (!is_leaf) continue;

    if (key.tag() < is_slot_used.size()) {
      if (is_slot_used[key.tag()]) throw Damage(block, "rows share a code");
      is_slot_used[key.tag()] = true;
    }
    if (key.target == kNoId) continue;
    if (page.header().is_marked_empty != 0) throw Damage(block, "a row in a leaf marked as empty");
    index_.store().check_entry(page.entry(key), block);
  }
}

void RowTableVerifier::check_entries(Record record) {
  record.for_each_row([&](CoreRow row) {
    uint32_t block = 0;
    if (fault_of_entry(record, row, &block) == nullptr) return;
    // Since the record was copied, VACUUM may have removed the row. Its entry goes last.
    RecordBuffer buffer(index_.shape());
    const auto holds_row = [&] {
      const Record current = buffer.assign(index_.store().read(record.id()).record);
      return current.find_row(row) < current.row_capacity() && current.has_same_vector(record);
    };
    if (!holds_row()) return;
    if (const char* fault = fault_of_entry(record, row, &block); fault != nullptr && holds_row()) {
      throw Damage(block, "row (" + std::to_string(row >> kRowOffsetBits) + "," +
                              std::to_string(row % (1 << kRowOffsetBits)) + ") of record " +
                              std::to_string(record.id()) + " " + fault);
    }
  });
}

// Null if there is none. `block` is set to that of the row's leaf.
const char* RowTableVerifier::fault_of_entry(Record record, CoreRow row, uint32_t* block) {
  const char* fault = "has no entry in the row table";
  table_.read(row, 0, [&](RowPage leaf, uint32_t found) {
    *block = found;
    const size_t at = leaf.find(row);
    if (at == leaf.size() || leaf.key(at).row() != row || leaf.key(at).target == kNoId) return;
    const RowEntry entry = leaf.entry(leaf.key(at));
    index_.store().check_entry(entry, found);
    if (entry.id != record.id()) {
      fault = "is stored twice, or has the wrong entry,";
    } else if (entry.code == nullptr ? entry.kind != record.kind()
                                     : !is_code_of(record, entry.code)) {
      fault = "has the wrong code";
    } else {
      fault = nullptr;
    }
  });
  return fault;
}

bool RowTableVerifier::is_code_of(Record record, const uint8_t* code) {
  if (!record.has_vector()) return false;
  const Codec& codec = index_.codec();
  point_.resize(3 * codec.dims());
  codec.decode(record, point_.data());
  return is_row_code_of(codec.row_code(), codec.centres(), point_.data(), &point_[codec.dims()],
                        code);
}

}  // namespace pgdisk
