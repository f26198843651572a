#include "layout/row_table.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/random.h"

namespace pgdisk {
namespace {

constexpr uint16_t kMostLevels = 8;

// A page that must be split has less room than this, once the removed keys are dropped.
constexpr size_t kFullBytes = RowPage::kRoom * 7 / 8;

void stage(PageLocks& locks, uint32_t block, RowPage page) {
  locks.stage(block, kPageKindOffset,
              {page.bytes() + kPageKindOffset, CORE_PAGE_BYTES - kPageKindOffset});
}

bool is_empty(RowPage leaf) {
  for (size_t i = 0; i < leaf.size(); ++i) {
    if (leaf.key(i).target != kNoId) return false;
  }
  return true;
}

// Appends keys [first, end) of `from`, without those that were removed.
void copy_keys(RowPage from, size_t first, size_t end, RowPageBuffer& to, uint32_t block) {
  for (size_t i = first; i < end; ++i) {
    const RowKey key = from.key(i);
    if (from.header().level > 0) {
      to.insert_key(to.size(), key);
    } else if (key.target != kNoId) {
      const RowEntry entry = from.entry(key);
      if (to.used_bytes() + to.bytes_for(entry) > RowPage::kRoom) {
        throw Damage(block, "rows share a code");
      }
      to.append(entry);
    }
  }
}

// False if there is no room.
bool try_to_put(RowPageBuffer& leaf, const RowEntry& entry) {
  const size_t at = leaf.find(entry.row);
  const bool is_known = at < leaf.size() && leaf.key(at).row() == entry.row;
  const size_t slot = is_known ? leaf.key(at).tag() : RowKey::kNoCode;
  if (slot >= leaf.header().codes && leaf.used_bytes() + leaf.bytes_for(entry) > RowPage::kRoom) {
    return false;
  }
  const RowKey key = leaf.store(entry, slot);
  is_known ? leaf.set_key(at, key) : leaf.insert_key(at, key);
  return true;
}

// False if that would gain too little.
bool try_to_compact(RowPageBuffer& leaf, uint32_t block) {
  RowPageBuffer compact(leaf.code_bytes());
  compact.reset(0, leaf.header().high);
  copy_keys(leaf, 0, leaf.size(), compact, block);
  if (compact.used_bytes() > kFullBytes) return false;
  leaf.assign(compact);
  return true;
}

// Tables mostly grow at their end, where the left page will get few more keys.
size_t split_position(RowPage page, CoreRow row) {
  const size_t settled = page.size() * RowTable::kSettledBytes / RowPage::kRoom;
  return row >= page.key(settled).row() && page.header().high == kEndOfRows ? settled
                                                                            : page.size() / 2;
}

}  // namespace

struct RowTable::Family {
  PageLocks& locks;
  RowPageBuffer& parent;
  size_t position;  // of the child
  RowPageBuffer& child;
};

RowPage RowTable::checked(const uint8_t* page, uint32_t block) const {
  if (kind_of(page) != PageKind::kRowTable) throw Damage(block, "no page of the row table");
  const RowPage view(page, code_bytes());
  const RowPageHeader& header = view.header();
  if (view.used_bytes() > RowPage::kRoom || header.level > kMostLevels ||
      header.high > kEndOfRows || (header.level > 0 && view.size() == 0)) {
    throw Damage(block, "impossible sizes in the row table");
  }
  return view;
}

void RowTable::read(CoreRow row, uint16_t level, FunctionRef<void(RowPage, uint32_t)> use) const {
  std::pair<uint32_t, CoreRow> last_miss{CORE_NO_BLOCK, 0};
  for (uint32_t block = root_, expected_level = 0;;) {
    {
      const PageLock lock(pages_, block, Access::kRead);
      const RowPage page = checked(lock.bytes(), block);
      const RowPageHeader& header = page.header();
      if (block != root_ && header.level != expected_level) {
        throw Damage(block, "the wrong level of the row table");
      }
      if (row < header.high) {
        if (header.level <= level) return use(page, block);
        const uint32_t child = page.key(page.child_for(row)).target;
        if (child == root_) throw Damage(block, "a loop in the row table");
        block = child;
        expected_level = header.level - 1;
        continue;
      }
      // Each split lowers a page's bound, so no honest miss can happen twice.
      if (std::exchange(last_miss, {block, header.high}) == std::pair(block, header.high)) {
        throw Damage(block, "a gap in the row table");
      }
    }
    block = root_;
    pages_.yield();
  }
}

void RowTable::check_against_parent(CoreRow row, uint16_t level) const {
  read(row, level + 1, [&](RowPage parent, uint32_t parent_block) {
    if (parent.header().level <= level) return;
    const size_t position = parent.child_for(row);
    const RowKey key = parent.key(position);
    if (key.target == parent_block) throw Damage(parent_block, "a loop in the row table");
    const PageLock lock(pages_, key.target, Access::kRead);
    const RowPageHeader& child = checked(lock.bytes(), key.target).header();
    if (child.high != parent.high_of(position) ||
        (child.is_marked_empty != 0) != (key.tag() == RowKey::kEmptyLeaf)) {
      throw Damage(key.target, "a page of the row table that disagrees with its parent");
    }
  });
}

double RowTable::sample_missing_leaves() const {
  // Asking brings leaves into memory, so the next search must ask about others.
  static Random random(0);
  std::array<uint32_t, 6> blocks;
  size_t count = 0;
  read(0, 1, [&](RowPage parent, uint32_t) {
    const size_t leaves = parent.header().level > 0 ? parent.size() : 0;
    const size_t step = std::max<size_t>(divide_up(leaves, blocks.size()), 1);
    for (size_t i = random.below(step); i < leaves; i += step) {
      if (parent.key(i).tag() != RowKey::kEmptyLeaf) blocks[count++] = parent.key(i).target;
    }
  });
  if (count == 0) return 0;
  std::array<bool, blocks.size()> missed{};
  pages_.prefetch({blocks.data(), count}, missed.data());
  return static_cast<double>(std::ranges::count(missed, true)) / static_cast<double>(count);
}

// The root, if that is no higher.
uint32_t RowTable::find(CoreRow row, uint16_t level) const {
  uint32_t found = root_;
  read(row, level, [&](RowPage, uint32_t block) { found = block; });
  return found;
}

void RowTable::edit_leaf(CoreRow row, FunctionRef<bool(RowPageBuffer&)> change) {
  for (;; pages_.yield()) {
    const uint32_t block = find(row, 0);
    PageLocks locks(pages_);
    RowPageBuffer leaf(code_bytes());
    leaf.assign(checked(locks.add(block), block));
    if (leaf.header().level != 0 || row >= leaf.header().high) continue;
    if (change(leaf)) stage(locks, block, leaf);
    return locks.commit();
  }
}

bool RowTable::edit_family(CoreRow row, uint16_t level, FunctionRef<bool(Family&)> change) {
  for (;; pages_.yield()) {
    const uint32_t parent_block = find(row, level + 1);
    PageLocks locks(pages_);
    RowPageBuffer parent(code_bytes());
    parent.assign(checked(locks.add(parent_block), parent_block));
    if (parent.header().level <= level) return false;
    if (parent.header().level != level + 1 || row >= parent.header().high) continue;

    const size_t position = parent.child_for(row);
    const uint32_t block = parent.key(position).target;
    RowPageBuffer child(code_bytes());
    child.assign(checked(locks.add(block), block));
    if (child.header().level != level) throw Damage(block, "the wrong level of the row table");
    if (Family family{locks, parent, position, child}; change(family)) {
      stage(locks, parent_block, parent);
      stage(locks, block, child);
      locks.commit();
    }
    return true;
  }
}

void RowTable::put(std::span<const Place> places) {
  std::vector<uint8_t> codes(places.size() * code_bytes());
  std::vector<float> scratch;
  std::vector<RowEntry> entries;
  for (const auto& [row, id, record, position] : places) {
    uint8_t* code = has_code(record, position) ? &codes[entries.size() * code_bytes()] : nullptr;
    if (code != nullptr) codec_->encode_row(record, scratch, code);
    entries.push_back({row, id, record.is_list() ? record.kind() : Kind::kNode, code});
  }
  put(entries);
}

void RowTable::put(std::span<const RowEntry> entries) {
  for (; !entries.empty(); pages_.yield()) {
    const CoreRow first = entries.front().row;
    size_t count = 0;
    bool is_marked = false;
    edit_leaf(first, [&](RowPageBuffer& leaf) {
      is_marked = leaf.header().is_marked_empty != 0;
      for (; !is_marked && count < entries.size(); ++count) {
        const RowEntry& entry = entries[count];
        if (entry.row < first || entry.row >= leaf.header().high) break;
        if (!try_to_put(leaf, entry) && !(try_to_compact(leaf, root_) && try_to_put(leaf, entry))) {
          break;
        }
      }
      return count > 0;
    });
    if (count == entries.size()) return;
    entries = entries.subspan(count);
    if (count == 0) is_marked ? set_empty_mark(first, false) : split(first, 0);
  }
}

void RowTable::remove(std::span<const CoreRow> rows) {
  while (!rows.empty()) {
    pages_.yield();
    const CoreRow first = rows.front();
    bool is_emptied = false;
    edit_leaf(first, [&](RowPageBuffer& leaf) {
      for (; !rows.empty() && rows.front() < leaf.header().high; rows = rows.subspan(1)) {
        const size_t at = leaf.find(rows.front());
        if (at == leaf.size() || leaf.key(at).row() != rows.front()) continue;
        leaf.set_key(at, {rows.front(), leaf.key(at).tag(), kNoId});
      }
      is_emptied = is_empty(leaf);
      return true;
    });
    if (is_emptied) set_empty_mark(first, true);
  }
}

// It may do nothing, if another writer has made room meanwhile.
void RowTable::split(CoreRow row, uint16_t level) {
  const uint32_t right_block = supply_.set_apart(PageKind::kRowTable);
  bool is_split = false;
  for (bool is_parent_full = true; is_parent_full;) {
    const bool has_parent = edit_family(row, level, [&](Family& family) {
      RowPageBuffer& left = family.child;
      const bool is_full = left.used_bytes() > kFullBytes;
      is_parent_full = is_full && family.parent.used_bytes() + sizeof(RowKey) > RowPage::kRoom;
      if (!is_full || is_parent_full) return false;

      const size_t middle = split_position(left, row);
      const CoreRow bound = left.key(middle).row();
      const RowKey own = family.parent.key(family.position);
      if (bound <= own.row() || bound >= left.header().high) {
        throw Damage(own.target, "rows out of order");
      }
      RowPageBuffer half(code_bytes());
      half.reset(level, left.header().high);
      copy_keys(left, middle, left.size(), half, own.target);
      half.header().is_marked_empty = left.header().is_marked_empty;
      family.locks.add(right_block);
      stage(family.locks, right_block, half);

      half.reset(level, bound);
      copy_keys(left, 0, middle, half, own.target);
      half.header().is_marked_empty = left.header().is_marked_empty;
      left.assign(half);
      family.parent.insert_key(family.position + 1, {bound, own.tag(), right_block});
      return is_split = true;
    });
    if (!has_parent) {
      add_level(level);
    } else if (is_parent_full) {
      split(row, level + 1);
    }
  }
  if (!is_split) return supply_.give_back(right_block);
  if (level == 0) count_leaves(1);
}

// Moves the root's keys to a new page, which becomes its only child.
void RowTable::add_level(uint16_t old_level) {
  const uint32_t block = supply_.set_apart(PageKind::kRowTable);
  {
    PageLocks locks(pages_);
    const RowPage root = checked(locks.add(root_), root_);
    if (root.header().level == old_level) {
      locks.add(block);
      stage(locks, block, root);
      RowPageBuffer parent(code_bytes());
      parent.reset(old_level + 1, kEndOfRows);
      parent.insert_key(0, {0, 0, block});
      stage(locks, root_, parent);
      return locks.commit();
    }
  }
  supply_.give_back(block);
}

void RowTable::set_empty_mark(CoreRow row, bool is_marked) {
  bool is_changed = false;
  const bool has_parent = edit_family(row, 0, [&](Family& family) {
    uint16_t& mark = family.child.header().is_marked_empty;
    if ((mark != 0) == is_marked || (is_marked && !is_empty(family.child))) return false;
    mark = is_marked ? 1 : 0;
    const RowKey key = family.parent.key(family.position);
    const uint16_t tag = is_marked ? RowKey::kEmptyLeaf : 0;
    family.parent.set_key(family.position, {key.row(), tag, key.target});
    return is_changed = true;
  });
  if (!has_parent && !is_marked) throw Damage(root_, "a root that is marked as empty");
  if (is_changed) count_leaves(is_marked ? -1 : 1);
}

void RowTable::count_leaves(int change) {
  if (codec_ == nullptr) return;
  Metapage::edit(pages_, [&](Metapage& meta) {
    meta.row_leaves = std::max<int64_t>(int64_t{meta.row_leaves} + change, 0);
  });
}

}  // namespace pgdisk
