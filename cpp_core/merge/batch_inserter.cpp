#include "merge/batch_inserter.h"

#include <algorithm>

#include "graph/hubs.h"
#include "update/backlog_writer.h"

namespace pgdisk {
namespace {

// A merge takes about as long for so many old nodes as a direct insert does for one row. Both grow
// alike with the dimensions.
constexpr uint64_t kOldNodesPerDirectInsert = 24;
// The backlog lets the client go sooner, which is worth up to twice the work in all.
constexpr uint64_t kOldNodesPerBacklogRow = kOldNodesPerDirectInsert / 2;
// Fewer rows do not repay setting a merge up, nor the direct insert that each graph begins with.
constexpr uint64_t kLeastRowsOfMerge = 64;
constexpr uint64_t kLeastRowsOfGraph = 8;

// In a smaller graph a direct insert is quick, and the backlog would be a large part of a search.
constexpr uint64_t kLeastNodesForBacklog = 1024;
// So many rows repay starting a process, and cost a search some ten microseconds.
constexpr size_t kRowsToWakeWorker = 256;

// Bounds the memory for counting rows by key.
constexpr size_t kMostHeldKeys = 16384;

}  // namespace

BatchInserter::BatchInserter(const CorePages& pages, const CoreInsertHost& host)
    : host_(host),
      index_(pages),
      held_(host_.build, host.held_bytes, index_.codec().space().source_bytes()) {}

Inserter& BatchInserter::direct() {
  return direct_ ? *direct_ : direct_.emplace(index_, host_.beam_width);
}

bool BatchInserter::insert(const HeldRow& row) {
  const bool can_wait = row.arrival != CORE_ROW_URGENT && row.vector != nullptr &&
                        index_.store().batch_writes() != nullptr;
  if (can_wait && is_full()) flush();
  if (can_wait && !is_full()) {
    held_.add(row);
  } else {
    direct().insert(row.row, row.key, row.vector);
  }
  return held_.size() > 0;
}

// Most of the space for files is left to the merge.
bool BatchInserter::is_full() const {
  const uint64_t bytes = round_up(held_.byte_count() + held_.stride(), Spool::kChunkBytes);
  return bytes > std::max<uint64_t>(host_.held_bytes, host_.file_bytes / 4) ||
         held_.rows_by_key().size() == kMostHeldKeys;
}

void BatchInserter::flush() {
  if (held_.size() == 0) return;
  index_.refresh();
  const MergedGraphs merged = merge_if_cheaper();
  if (merged.size() < held_.rows_by_key().size()) insert_singly(merged);
  held_.clear();
}

// An estimate.
uint64_t BatchInserter::count_nodes(CoreKey key) {
  const GraphRoot root = index_.find_root(key);
  if (root.has(Part::kNodes)) return root[Part::kNodes];
  return root.has(Part::kRing) ? kLeastNodesForHubs / 2 : 0;
}

// A merge is the least work once the new rows are a fair share of their graph.
MergedGraphs BatchInserter::choose_graphs_to_merge() {
  const bool fits_backlog = host_.wake_worker != nullptr && held_.size() <= Backlog(index_).room();
  MergedGraphs graphs;
  uint64_t total = 0;
  for (const auto& [key, rows] : held_.rows_by_key()) {
    if (rows < kLeastRowsOfGraph) continue;
    index_.pages().yield();
    const uint64_t nodes = count_nodes(key);
    const bool may_wait = fits_backlog && nodes >= kLeastNodesForBacklog;
    if (nodes > rows * (may_wait ? kOldNodesPerBacklogRow : kOldNodesPerDirectInsert)) continue;
    graphs.emplace(key, MergedGraph{.old_nodes = nodes, .new_rows = rows});
    total += rows;
  }
  return total >= kLeastRowsOfMerge && has_space_to_merge(graphs) ? graphs : MergedGraphs();
}

bool BatchInserter::has_space_to_merge(const MergedGraphs& graphs) const {
  uint64_t points = 0;
  for (const auto& [key, graph] : graphs) points += graph.old_nodes + graph.new_rows;
  const uint64_t bytes = points * Merger::spooled_bytes_per_point(index_.shape());
  return bytes <= std::max<uint64_t>(host_.merge_bytes / 2, host_.file_bytes / 4 * 3);
}

// Two merges at once would not see each other's rows. A statement that the backlog could have taken
// does not wait for its turn.
MergedGraphs BatchInserter::merge_if_cheaper() {
  if (held_.size() < kLeastRowsOfMerge || choose_graphs_to_merge().empty()) return {};
  const MergeLock lock(index_.pages(), held_.size() > Backlog::capacity(index_.shape()));
  if (!lock.is_held()) return {};
  index_.refresh();
  MergedGraphs graphs = choose_graphs_to_merge();
  if (graphs.empty()) return graphs;
  Merger(index_, direct(), host_, held_, graphs).run();
  learn_after_merge(index_, host_, graphs);
  return graphs;
}

// When the backlog is full, the statement links its own rows beside the worker, and takes each
// chance of room that the worker makes.
void BatchInserter::insert_singly(const MergedGraphs& merged) {
  std::optional<BacklogWriter> backlog;
  size_t room = 0;
  size_t added = 0;
  const auto store_added = [&] {
    if (added == 0) return;
    backlog->flush();
    tend_backlog(std::exchange(added, 0));
  };

  std::map<CoreKey, bool> is_large;
  held_.for_each([&](const HeldRow& held, uint64_t) {
    if (merged.contains(held.key)) return true;
    index_.pages().yield();
    const auto [graph, is_first] = is_large.try_emplace(held.key);
    if (is_first && host_.wake_worker != nullptr) {
      graph->second =
          index_.meta().has_centre != 0 && count_nodes(held.key) >= kLeastNodesForBacklog;
    }
    if (graph->second && (room == 0 || added == kRowsToWakeWorker)) {
      store_added();
      room = Backlog(index_).room();
      if (room == 0) tend_backlog(0);
    }
    if (graph->second && room > 0) {
      // A row cannot move to its twin's node once it is stored.
      if (held.arrival == CORE_ROW_UPDATED &&
          direct().try_to_join_node(held.row, held.key, held.vector)) {
        return true;
      }
      if (!backlog) backlog.emplace(index_);
      if (backlog->add(held.row, held.key, held.vector)) {
        --room;
        ++added;
        return true;
      }
    }
    direct().insert(held.row, held.key, held.vector);
    return true;
  });
  store_added();
}

// Where no worker can run, each writer links a little more than it adds.
void BatchInserter::tend_backlog(size_t added) {
  if (Backlog(index_).size() < kRowsToWakeWorker) return;
  bool is_woken = false;
  call_host(host_.build.guard, [&] { is_woken = host_.wake_worker(host_.build.context); });
  if (!is_woken) link_backlog(index_, direct(), added + 1);
}

}  // namespace pgdisk
