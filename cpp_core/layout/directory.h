// The directory of an index with keys: where each key's graph and lists begin.
//
// It is a tree like the row table. An entry has no code, and in place of a row it has a key and the
// number of a Part. So a key of one node takes one entry.
#pragma once

#include <array>
#include <optional>

#include "layout/row_table.h"

namespace pgdisk {

enum class Part : uint8_t {
  // Links. Each names a record from which `successor` or `next` leads to all that live. It is
  // written before its record, so if that is of another key or kind, or free, nothing lives.
  kRing,
  kExtremeRows,
  kZeroRows,
  kNullRows,
  // Hints, which a small key lacks.
  kHub,
  kLongestHub,
  kNodes,  // an estimate of their number
  kPage,   // the block that the key's new records are filling
};
inline constexpr size_t kParts = 8;
inline constexpr std::array kLinkParts = {Part::kRing, Part::kExtremeRows, Part::kZeroRows,
                                          Part::kNullRows};
static_assert(CORE_KEY_LIMIT * kParts == kEndOfRows);

// Between a link and the kind of the records that it leads to.
inline Kind kind_in(Part link) {
  constexpr std::array kKinds = {Kind::kNode, Kind::kExtremeList, Kind::kZeroList, Kind::kNullList};
  return kKinds.at(static_cast<size_t>(link));
}
inline Part link_to(Kind kind) { return *std::ranges::find(kLinkParts, kind, kind_in); }

class GraphRoot {
 public:
  explicit GraphRoot(CoreKey key) : key_(key) { parts_.fill(kNoId); }

  CoreKey key() const { return key_; }
  bool has(Part part) const { return (*this)[part] != kNoId; }
  bool has_links() const {
    return std::ranges::any_of(kLinkParts, [&](Part link) { return has(link); });
  }
  uint32_t operator[](Part part) const { return parts_[static_cast<size_t>(part)]; }
  uint32_t& operator[](Part part) { return parts_[static_cast<size_t>(part)]; }

 private:
  CoreKey key_;
  std::array<uint32_t, kParts> parts_;
};

// The graphs that one search covers, by ascending key.
using Graphs = std::span<const GraphRoot>;

inline bool belongs_to(Graphs graphs, Record record) {
  return !record.shape().has_keys() ||
         std::ranges::binary_search(graphs, record.key(), {}, &GraphRoot::key);
}

class Directory {
 public:
  Directory(Pages& pages, const PageSupply& supply, uint32_t root) : tree_(pages, supply, root) {}

  // Where an entry lies in the tree's order.
  static CoreRow place_of(CoreKey key, Part part) { return key * kParts + static_cast<int>(part); }

  const RowTable& tree() const { return tree_; }

  // It has no part if the key is unknown.
  GraphRoot find(CoreKey key) const;
  // The first key from this one on that has any entry.
  std::optional<CoreKey> next_key(CoreKey first) const;
  // kNoId removes the entry. Only Part::kPage may be changed without the key's lock.
  void set(CoreKey key, Part part, uint32_t value);

 private:
  // Shows the entries from `low` up to `end`, until `use` returns false.
  void read(CoreRow low, CoreRow end, FunctionRef<bool(RowKey)> use) const;

  RowTable tree_;
};

}  // namespace pgdisk
