// The row table of format 2: every stored row, in table order, with its record's id and its code.
//
// An entry is written before its record takes the row, and removed after the record has lost it.
// So every stored row has its entry, but an entry's record need not hold its row.
//
// The root never moves and no page is ever freed. A split changes the parent in the same write, so
// a reader holds one page at a time, and starts again from the root if that page no longer covers
// its row. Writers lock a parent before its children, and hold no other kind of page meanwhile.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "layout/codec.h"
#include "layout/page_supply.h"
#include "layout/row_page.h"

namespace pgdisk {

class RowTable {
 public:
  // A page that is likely to get few more keys is left this full.
  static constexpr size_t kSettledBytes = RowPage::kRoom * 15 / 16;

  RowTable(Pages& pages, const PageSupply& supply, const Codec& codec, uint32_t root)
      : pages_(pages), supply_(supply), codec_(&codec), root_(root) {}
  // The same tree without codes, for the Directory.
  RowTable(Pages& pages, const PageSupply& supply, uint32_t root)
      : pages_(pages), supply_(supply), root_(root) {}

  Pages& pages() const { return pages_; }
  uint32_t root() const { return root_; }
  size_t code_bytes() const { return codec_ != nullptr ? codec_->row_code().bytes() : 0; }

  // A row that is about to take this position in the record with this id.
  struct Place {
    CoreRow row;
    Id id;
    Record record;
    size_t position;
  };
  // Rows that ascend are the quickest: each leaf is then written once for all that it gets.
  void put(std::span<const Place> places);
  void put(std::span<const RowEntry> entries);
  // `rows` ascend. A leaf that this empties is marked in its parent, and readers pass it over.
  void remove(std::span<const CoreRow> rows);

  // The share of a few leaves that is not in memory. It starts to read those.
  double sample_missing_leaves() const;

  // Checks all that readers rely on to stay within the page.
  RowPage checked(const uint8_t* page, uint32_t block) const;

  // Checks that the page of this level that covers `row` is as its parent describes it.
  void check_against_parent(CoreRow row, uint16_t level) const;

  // Locks the page of this level that covers `row`, or the root if that is lower, and shows it.
  void read(CoreRow row, uint16_t level, FunctionRef<void(RowPage, uint32_t block)> use) const;

 private:
  // A page and its parent, as private copies.
  struct Family;

  uint32_t find(CoreRow row, uint16_t level) const;
  // `change` gets a copy of the locked leaf that covers `row`, and says whether to write it back.
  void edit_leaf(CoreRow row, FunctionRef<bool(RowPageBuffer&)> change);
  // The same for a page of any level and its parent. False if it is the root.
  bool edit_family(CoreRow row, uint16_t level, FunctionRef<bool(Family&)> change);

  void split(CoreRow row, uint16_t level);
  void add_level(uint16_t old_level);
  void set_empty_mark(CoreRow row, bool is_empty);
  void count_leaves(int change);

  Pages& pages_;
  const PageSupply& supply_;
  const Codec* codec_ = nullptr;
  uint32_t root_;
};

}  // namespace pgdisk
