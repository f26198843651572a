#include <algorithm>
#include <vector>

#include "graph/hubs.h"
#include "inspect/inspect.h"

namespace pgdisk {
namespace {

class Warmer {
 public:
  Warmer(Index& index, uint32_t max_pages)
      : index_(index), max_pages_(max_pages), is_warm_(index.pages().block_count()) {}

  uint32_t pages_read() const { return pages_read_; }
  bool is_done() const { return pages_read_ >= max_pages_; }

  // True if the block is to be read, and has not been yet.
  bool claim(uint32_t block) {
    if (is_done() || block >= is_warm_.size() || is_warm_[block]) return false;
    is_warm_[block] = true;
    ++pages_read_;
    return true;
  }

  void read(uint32_t block) {
    if (!claim(block)) return;
    index_.pages().yield();
    const PageLock page(index_.pages(), block, Access::kRead);
  }

  // Opening the index may have read these already.
  void read_centres() {
    uint32_t block = index_.meta().last_centre_block;
    for (size_t left = index_.meta().later_centres * index_.codec().pages_per_centre();
         left > 0 && claim(block); --left) {
      const PageLock page(index_.pages(), block, Access::kRead);
      block = load_unaligned<uint32_t>(page.bytes() + kPageBodyOffset);
    }
  }

  // Level by level, from the root.
  void read_row_table(const RowTable& table) {
    if (is_done()) return;
    uint16_t top = 0;
    table.read(0, UINT16_MAX, [&](RowPage root, uint32_t) { top = root.header().level; });
    read(table.root());
    RowPageBuffer parent(table.code_bytes());
    for (uint16_t level = top; level > 0; --level) {
      for (CoreRow low = 0; low < kEndOfRows && !is_done(); low = parent.header().high) {
        table.read(low, level, [&](RowPage page, uint32_t) { parent.assign(page); });
        for (size_t i = 0; i < parent.size(); ++i) {
          if (parent.key(i).tag() != RowKey::kEmptyLeaf) read(parent.key(i).target);
        }
      }
    }
  }

  void read_if(FunctionRef<bool(uint32_t)> is_wanted) {
    for (uint32_t block = 0; block < is_warm_.size() && !is_done(); ++block) {
      if (is_wanted(block)) read(block);
    }
  }

 private:
  Index& index_;
  uint32_t max_pages_;
  uint32_t pages_read_ = 0;
  std::vector<bool> is_warm_;
};

}  // namespace

// Every search reads the metapage, the maps, any directory and the hubs, and then walks out from
// the entry points. So the records go breadth first from those, as DiskANN's node cache does. The
// row table follows the entry points, since one filter or pass may read all of it.
uint32_t prewarm(Index& index, uint32_t max_pages) {
  RecordStore& store = index.store();
  const Geometry& geometry = store.geometry();
  Warmer warmer(index, max_pages);
  if (max_pages < index.pages().block_count()) {
    warmer.read_if(
        [&](uint32_t block) { return block < geometry.first_block() || geometry.is_map(block); });
    warmer.read_centres();

    std::vector<Id> queue;
    std::vector<Id> targets;
    const auto note_targets = [&](Record record) {
      for (size_t i = 0; i < record.degree(); ++i) {
        store.check_reference(record.target(i), record.id());
        targets.push_back(record.target(i));
      }
    };
    if (index.directory() != nullptr) warmer.read_row_table(index.directory()->tree());
    std::vector<Id> hubs;
    index.for_each_root([&](const GraphRoot& root) {
      if (hubs.size() >= max_pages) return;
      for_each_hub(store, root, [&](Record hub) {
        hubs.push_back(hub.id());
        note_targets(hub);
      });
    });
    targets.insert(targets.begin(), hubs.rbegin(), hubs.rend());
    for (size_t at = 0;; ++at) {
      for (const Id id : targets) {
        if (warmer.claim(store.block_of(id))) queue.push_back(id);
      }
      targets.clear();
      if (at == 0 && index.row_table() != nullptr) warmer.read_row_table(*index.row_table());
      if (at == queue.size()) break;
      index.pages().yield();
      if (at % CORE_MAX_BEAM_WIDTH == 0) store.prefetch(std::span(queue).subspan(at));
      const LockedRecord locked = store.read(queue[at]);
      if (locked->is_in_graph() && !warmer.is_done()) note_targets(locked.record);
    }
  }
  warmer.read_if([](uint32_t) { return true; });
  return warmer.pages_read();
}

}  // namespace pgdisk
