#include "layout/backlog.h"

#include <algorithm>
#include <array>

#include "types/core_costs.h"

namespace pgdisk {
namespace {

// In microseconds. That is about a third of a search, and is paid only at the height of a burst.
constexpr double kMostRankingTime = 100;
// A burst of this size is common, so it fits whatever its codes cost.
constexpr size_t kLeastCapacity = 2560;
constexpr size_t kCapacityPerRowInFlood = 8;

// Half as many again as the longest codes need.
constexpr size_t kMostPages = 256;

struct RootHeader {
  uint32_t rows;
  uint32_t last_serial;
  uint16_t pages;
  uint16_t is_flooded;
};

// A page's entries in use are [first, end). Both are 0 if there are none.
struct PageUse {
  uint32_t block;
  uint32_t serial;  // counts up as pages get their first entries
  uint16_t first;
  uint16_t end;
};

RootHeader checked_header(const uint8_t* page, uint32_t block) {
  const auto header = load_unaligned<RootHeader>(page + kPageBodyOffset);
  if (kind_of(page) != PageKind::kBacklogRoot || header.pages > kMostPages) {
    throw Damage(block, "an invalid root of the backlog");
  }
  return header;
}

void check_page(const uint8_t* page, uint32_t block) {
  if (kind_of(page) != PageKind::kBacklog) throw Damage(block, "no page of the backlog");
}

size_t offset_of_use(size_t page) {
  return kPageBodyOffset + sizeof(RootHeader) + page * sizeof(PageUse);
}

}  // namespace

// A private copy of the root page.
struct Backlog::Root {
  Root() = default;
  Root(const uint8_t* page, uint32_t own_block, size_t entries_per_page)
      : header(checked_header(page, own_block)), block(own_block) {
    std::memcpy(all.data(), page + offset_of_use(0), header.pages * sizeof(PageUse));
    for (const PageUse& use : uses()) {
      if (use.first > use.end || use.end > entries_per_page || use.block == block) {
        throw Damage(block, "impossible sizes in the backlog");
      }
    }
  }

  std::span<const PageUse> uses() const { return {all.data(), header.pages}; }

  // These give header.pages if there is no such page.
  size_t page_to_fill(size_t entries_per_page) const {
    auto found = std::ranges::find_if(
        uses(), [&](const PageUse& use) { return use.end > 0 && use.end < entries_per_page; });
    if (found == uses().end()) found = std::ranges::find(uses(), 0, &PageUse::end);
    return found - uses().begin();
  }
  size_t page_by_age(bool oldest) const {
    size_t chosen = header.pages;
    const auto age = [&](size_t page) { return header.last_serial - all[page].serial; };
    for (size_t page = 0; page < header.pages; ++page) {
      if (all[page].end == 0) continue;
      if (chosen == header.pages || (age(page) > age(chosen)) == oldest) chosen = page;
    }
    return chosen;
  }

  void stage(PageLocks& locks, size_t page) const {
    locks.stage_value(block, kPageBodyOffset, header);
    locks.stage_value(block, offset_of_use(page), all.at(page));
  }

  RootHeader header{};
  uint32_t block = 0;
  std::array<PageUse, kMostPages> all;
};

size_t Backlog::capacity(const Shape& shape) {
  return std::max(kLeastCapacity,
                  static_cast<size_t>(kMostRankingTime / core_code_time(shape.dims)));
}

size_t Backlog::size(Pages& pages, const Metapage& meta) {
  if (meta.backlog_root == 0) return 0;
  const PageLock root(pages, meta.backlog_root, Access::kRead);
  return checked_header(root.bytes(), root.block()).rows;
}

size_t Backlog::entry_bytes() const {
  return sizeof(Id) + index_.shape().key_bytes + index_.codec().row_code().bytes();
}

// Ranking loads a little past the last code.
size_t Backlog::entries_per_page() const {
  return (RowPage::kCodesEnd - kPageBodyOffset) / entry_bytes();
}

Backlog::Root Backlog::read_root() const {
  const uint32_t block = index_.meta().backlog_root;
  if (block == 0) return {};
  return {PageLock(index_.pages(), block, Access::kRead).bytes(), block, entries_per_page()};
}

size_t Backlog::room() const {
  const RootHeader header = read_root().header;
  const size_t most =
      capacity(index_.shape()) / (header.is_flooded != 0 ? kCapacityPerRowInFlood : 1);
  return most - std::min<size_t>(header.rows, most);
}

// The page may have been emptied and filled again since the root was read. What it held is then
// linked, and what it holds are sound entries.
void Backlog::read_page(const Root& root, size_t page, UseEntries use) const {
  if (page == root.header.pages || root.all[page].end == 0) return;
  const PageUse in_use = root.all[page];
  const size_t key_bytes = index_.shape().key_bytes;
  const size_t stride = entry_bytes();
  std::array<Entry, kPageBodyBytes / (sizeof(Id) + sizeof(RowCodeHeader))> entries;

  const PageLock lock(index_.pages(), in_use.block, Access::kRead);
  check_page(lock.bytes(), in_use.block);
  const size_t count = in_use.end - in_use.first;
  const uint8_t* at = lock.bytes() + kPageBodyOffset + in_use.first * stride;
  for (size_t i = 0; i < count; ++i, at += stride) {
    entries[i] = {load_unaligned<Id>(at),
                  key_bytes == 0 ? 0 : load_unaligned<CoreKey>(at + sizeof(Id)),
                  at + sizeof(Id) + key_bytes};
    index_.store().check_entry({0, entries[i].id, Kind::kNode, entries[i].code}, in_use.block);
  }
  use({entries.data(), count});
}

void Backlog::for_each_page(UseEntries use) const {
  const Root root = read_root();
  for (size_t page = 0; root.header.rows > 0 && page < root.header.pages; ++page) {
    read_page(root, page, use);
  }
}

void Backlog::for_newest_page(UseEntries use) const {
  const Root root = read_root();
  read_page(root, root.page_by_age(false), use);
}

void Backlog::add_root() {
  const PageSupply& supply = index_.store().supply();
  const uint32_t block = supply.set_apart(PageKind::kBacklogRoot);
  Metapage::edit(index_.pages(), [&](Metapage& meta) {
    if (meta.backlog_root == 0) meta.backlog_root = block;
  });
  index_.refresh();
  if (index_.meta().backlog_root != block) supply.give_back(block);
}

void Backlog::add_page() {
  const PageSupply& supply = index_.store().supply();
  const uint32_t block = supply.set_apart(PageKind::kBacklog);
  {
    PageLocks locks(index_.pages());
    const uint32_t root_block = index_.meta().backlog_root;
    Root root(locks.add(root_block), root_block, entries_per_page());
    if (const size_t page = root.header.pages; page < kMostPages) {
      root.all[page] = {block, 0, 0, 0};
      ++root.header.pages;
      root.stage(locks, page);
      return locks.commit();
    }
  }
  supply.give_back(block);
}

size_t Backlog::prepare_page() {
  if (index_.meta().backlog_root == 0) add_root();
  for (;; add_page()) {
    const Root root = read_root();
    const size_t page = root.page_to_fill(entries_per_page());
    if (page < root.header.pages) return entries_per_page() - root.all[page].end;
    if (page == kMostPages) return 0;
  }
}

bool Backlog::append(PageLocks& locks, std::span<const Entry> entries) {
  const uint32_t root_block = index_.meta().backlog_root;
  Root root(locks.add(root_block), root_block, entries_per_page());
  const size_t page = root.page_to_fill(entries_per_page());
  if (page == root.header.pages || root.all[page].end + entries.size() > entries_per_page()) {
    return false;
  }

  PageUse& use = root.all[page];
  check_page(locks.add(use.block), use.block);
  if (use.end == 0) use.serial = ++root.header.last_serial;
  const size_t key_bytes = index_.shape().key_bytes;
  std::vector<uint8_t> bytes(entries.size() * entry_bytes());
  for (size_t i = 0; i < entries.size(); ++i) {
    uint8_t* at = &bytes[i * entry_bytes()];
    store_unaligned(entries[i].id, at);
    std::memcpy(at + sizeof(Id), &entries[i].key, key_bytes);
    std::memcpy(at + sizeof(Id) + key_bytes, entries[i].code, index_.codec().row_code().bytes());
  }
  locks.stage(use.block, kPageBodyOffset + use.end * entry_bytes(), bytes);

  use.end += entries.size();
  root.header.rows += entries.size();
  if (root.header.rows >= capacity(index_.shape())) root.header.is_flooded = 1;
  root.stage(locks, page);
  return true;
}

std::optional<Backlog::Run> Backlog::oldest(size_t most) const {
  const Root root = read_root();
  const size_t page = root.page_by_age(true);
  if (page == root.header.pages) return {};
  Run run{{}, page, root.all[page].serial, root.all[page].first};
  read_page(root, page, [&](std::span<const Entry> entries) {
    for (const Entry& entry : entries.first(std::min(most, entries.size()))) {
      run.ids.push_back(entry.id);
    }
  });
  run.end += run.ids.size();
  return run;
}

void Backlog::retire(const Run& run) {
  PageLocks locks(index_.pages());
  const uint32_t root_block = index_.meta().backlog_root;
  Root root(locks.add(root_block), root_block, entries_per_page());
  PageUse& use = root.all.at(run.page);
  if (use.serial != run.serial || use.end < run.end) return;

  const uint16_t first = std::max(use.first, run.end);
  root.header.rows -= std::min<uint32_t>(root.header.rows, first - use.first);
  use.first = first;
  if (use.first == use.end) use.first = use.end = 0;
  if (root.header.rows == 0) root.header.is_flooded = 0;
  root.stage(locks, run.page);
  locks.commit();
}

}  // namespace pgdisk
