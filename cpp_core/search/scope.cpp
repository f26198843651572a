#include "search/scope.h"

#include <algorithm>

#include "graph/hubs.h"
#include "graph/key_walk.h"
#include "layout/backlog.h"
#include "search/pass_time.h"
#include "search/row_source.h"
#include "types/core_costs.h"

namespace pgdisk {

void Scope::start(const CoreQuery& query) {
  names_keys_ = query.names_keys && index_.shape().has_keys();
  graphs_.clear();
  if (!index_.shape().has_keys()) graphs_.push_back(index_.find_root(0));
  if (!names_keys_) return;

  std::vector<CoreKey> keys(query.keys, query.keys + query.key_count);
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  nodes_ = 0;
  for (const CoreKey key : keys) {
    index_.pages().yield();
    const GraphRoot root = index_.find_root(key);
    // A key whose nodes have all died may still have rows in the backlog.
    if (!root.has_links() && index_.meta().backlog_root == 0) continue;
    graphs_.push_back(root);
    nodes_ += root.has(Part::kNodes) ? root[Part::kNodes] : kLeastNodesForHubs / 2.0;
  }
}

double Scope::records() const {
  return std::max<double>(names_keys_ ? nodes_ : index_.meta().live_records, 1);
}

double Scope::pass_time() const {
  return names_keys_ ? nodes_ * core_look_time(index_.shape().source_dims)
                     : pgdisk::pass_time(index_.meta());
}

bool Scope::prefers_pass(const CoreQuery& query) const {
  const Metapage& meta = index_.meta();
  const bool is_mostly_dead = meta.dead_records > meta.live_records;
  if (!names_keys_ && (graphs_.empty() || !is_mostly_dead)) return graphs_.empty();
  const auto rows = static_cast<double>(std::max<uint64_t>(query.expected_rows, kUsualRowCount));
  double hops =
      core_effort(query.target_recall) *
      (CORE_FIRST_ROW_HOPS * static_cast<double>(graphs_.size()) + CORE_HOPS_PER_ROW * rows);
  // A search must read the tombstones among its rows, which a pass need not.
  if (!names_keys_) hops *= 1 + meta.dead_records / records();
  return pass_time() <= hops * core_hop_time(index_.shape().source_dims);
}

void Scope::for_each_unlinked_record(FunctionRef<void(Record)> use) const {
  std::vector<Id> ids;
  Backlog(index_).for_each_page([&](std::span<const Backlog::Entry> entries) {
    for (const Backlog::Entry& entry : entries) {
      if (covers(entry.key)) ids.push_back(entry.id);
    }
  });
  RecordBuffer buffer(index_.shape());
  for (const Id id : ids) {
    index_.pages().yield();
    index_.store().check_reference(id, id);
    const Record record = buffer.assign(index_.store().read(id).record);
    if (record.is_unlinked() && contains(record)) use(record);
  }
}

void Scope::for_each_record(std::span<const Part> links, FunctionRef<void(Record)> use) const {
  const bool reads_backlog =
      index_.meta().backlog_root != 0 && std::ranges::contains(links, Part::kRing);
  if (reads_backlog) for_each_unlinked_record(use);

  const auto has_any_link = [&](const GraphRoot& root) {
    return std::ranges::any_of(links, [&](Part link) { return root.has(link); });
  };
  if (!names_keys_) {
    return index_.for_each_root([&](const GraphRoot& root) {
      if (has_any_link(root)) for_each_linked_record(index_, {&root, 1}, links, use);
    });
  }
  // A row that has left the backlog since the roots were read may have begun a new ring.
  std::vector<GraphRoot> current;
  for (const GraphRoot& root : reads_backlog ? graphs() : Graphs()) {
    current.push_back(index_.find_root(root.key()));
  }
  if (const Graphs roots = reads_backlog ? current : graphs_;
      std::ranges::any_of(roots, has_any_link)) {
    for_each_linked_record(index_, roots, links, use);
  }
}

}  // namespace pgdisk
