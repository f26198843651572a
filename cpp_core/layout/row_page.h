// One page of the row table, a B+tree from each stored row to its record and its code.
//
// Keys ascend from the front. A leaf's codes fill slots from the back, in order of arrival, so that
// a new key moves only keys.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "layout/record.h"
#include "simd/levels.h"

namespace pgdisk {

inline constexpr CoreRow kEndOfRows = CoreRow{1} << 48;
// A row is its heap block, and then this many bits of offset.
inline constexpr int kRowOffsetBits = 16;
inline constexpr CoreRow kRowsPerBlock = CoreRow{1} << kRowOffsetBits;

// No row has the offset 0, so among rows to look for it stands for all of a block's.
inline bool is_whole_block(CoreRow row) { return row % kRowsPerBlock == 0; }

#pragma pack(push, 4)
struct RowKey {
  // In a leaf, a tag is a code's slot, or the kind of the record if the row has no code.
  static constexpr uint16_t kNoCode = 0xff00;
  // Above the leaves it is 0, or this for a leaf that is marked as empty.
  static constexpr uint16_t kEmptyLeaf = 1;

  RowKey() = default;
  RowKey(CoreRow row, uint16_t tag, uint32_t target) : bits(row << 16 | tag), target(target) {}

  CoreRow row() const { return bits >> 16; }
  uint16_t tag() const { return static_cast<uint16_t>(bits); }

  uint64_t bits;
  // A record's id, or a child's block. A removed row keeps its key, with kNoId here, since the heap
  // is likely to use that place again.
  uint32_t target;
};
#pragma pack(pop)
static_assert(sizeof(RowKey) == 12);

struct RowEntry {
  CoreRow row;
  Id id;
  Kind kind;            // of the record, if there is no code
  const uint8_t* code;  // or null
};

// Only so many rows of a record have codes, so that the table stays small beside the records.
inline bool has_code(Record record, size_t position) {
  return record.has_vector() && position < kRowsInNode;
}

struct RowPageHeader {
  CoreRow high;  // the page's rows are below this
  uint16_t level;
  uint16_t keys;
  uint16_t codes;
  uint16_t is_marked_empty;  // as its parent says too
};

class RowPage {
 public:
  static constexpr size_t kKeysOffset = kPageBodyOffset + sizeof(RowPageHeader);
  static constexpr size_t kCodesEnd = CORE_PAGE_BYTES - 2 * simd::kLevelWordUnit;
  static constexpr size_t kRoom = kCodesEnd - kKeysOffset;

  RowPage(const uint8_t* page, size_t code_bytes) : page_(page), code_bytes_(code_bytes) {}

  const uint8_t* bytes() const { return page_; }
  size_t code_bytes() const { return code_bytes_; }
  const RowPageHeader& header() const {
    return *reinterpret_cast<const RowPageHeader*>(page_ + kPageBodyOffset);
  }
  size_t size() const { return header().keys; }
  size_t used_bytes() const { return size() * sizeof(RowKey) + header().codes * code_bytes_; }
  size_t bytes_for(const RowEntry& entry) const {
    return sizeof(RowKey) + (entry.code != nullptr ? code_bytes_ : 0);
  }

  static size_t key_offset(size_t i) { return kKeysOffset + i * sizeof(RowKey); }
  size_t code_offset(size_t slot) const { return kCodesEnd - (slot + 1) * code_bytes_; }
  RowKey key(size_t i) const { return load_unaligned<RowKey>(page_ + key_offset(i)); }

  // The position of the first key that is not below `row`, which must be within [low, high].
  size_t find(CoreRow row, size_t low, size_t high) const {
    while (low < high) {
      const size_t middle = (low + high) / 2;
      key(middle).row() < row ? low = middle + 1 : high = middle;
    }
    return low;
  }
  size_t find(CoreRow row) const { return find(row, 0, size()); }

  // Above the leaves: the position of the child that `row` belongs in, and where its rows end.
  size_t child_for(CoreRow row) const { return find(row + 1, 1, size()) - 1; }
  CoreRow high_of(size_t i) const { return i + 1 < size() ? key(i + 1).row() : header().high; }

  // In a leaf. A slot that damage has put out of range gives no code, and a kind that no row has.
  RowEntry entry(RowKey key) const {
    if (key.tag() < header().codes) {
      return {key.row(), key.target, Kind::kNode, page_ + code_offset(key.tag())};
    }
    const Kind kind = key.tag() >= RowKey::kNoCode ? static_cast<Kind>(key.tag()) : Kind::kFree;
    return {key.row(), key.target, kind, nullptr};
  }

 private:
  const uint8_t* page_;
  size_t code_bytes_;
};

// A page in private memory.
class RowPageBuffer : public RowPage {
 public:
  explicit RowPageBuffer(size_t code_bytes) : RowPage(bytes_, code_bytes) {}
  RowPageBuffer(const RowPageBuffer&) = delete;

  using RowPage::header;
  RowPageHeader& header() { return *reinterpret_cast<RowPageHeader*>(bytes_ + kPageBodyOffset); }

  void assign(RowPage from) { std::memcpy(bytes_, from.bytes(), sizeof bytes_); }
  void reset(uint16_t level, CoreRow high) {
    std::memset(bytes_, 0, sizeof bytes_);
    store_unaligned(PageKind::kRowTable, bytes_ + kPageKindOffset);
    header() = {high, level, 0, 0, 0};
  }

  void set_key(size_t i, RowKey key) { store_unaligned(key, bytes_ + key_offset(i)); }
  void insert_key(size_t i, RowKey key) {
    std::memmove(bytes_ + key_offset(i + 1), bytes_ + key_offset(i), (size() - i) * sizeof key);
    ++header().keys;
    set_key(i, key);
  }

  // Stores the entry's code, if it has one, in a slot that is in use or else in the next one.
  RowKey store(const RowEntry& entry, size_t slot = RowKey::kNoCode) {
    if (entry.code == nullptr) {
      return {entry.row, static_cast<uint16_t>(RowKey::kNoCode | static_cast<int>(entry.kind)),
              entry.id};
    }
    if (slot >= header().codes) slot = header().codes++;
    std::memcpy(bytes_ + code_offset(slot), entry.code, code_bytes());
    return {entry.row, static_cast<uint16_t>(slot), entry.id};
  }
  void append(const RowEntry& entry) { insert_key(size(), store(entry)); }

 private:
  alignas(uint64_t) uint8_t bytes_[CORE_PAGE_BYTES];
};

}  // namespace pgdisk
