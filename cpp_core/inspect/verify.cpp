#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/id_table.h"
#include "graph/hubs.h"
#include "graph/key_walk.h"
#include "graph/links.h"
#include "inspect/inspect.h"
#include "inspect/verify_rows.h"
#include "layout/backlog.h"
#include "layout/blob.h"

namespace pgdisk {
namespace {

// Needs no memory that grows with the index: the ring and the chains are checked by counting.
class Verifier {
 public:
  Verifier(Index& index, const CoreRowVisitor& visitor, bool quiescent)
      : index_(index), store_(index.store()), visitor_(visitor), quiescent_(quiescent) {
    if (index.row_table() != nullptr) row_table_.emplace(index, *index.row_table());
  }

  void run() {
    check_fixed_records();
    if (row_table_) row_table_->check_tree();
    if (index_.directory() != nullptr)
      RowTableVerifier(index_, index_.directory()->tree()).check_tree();
    read_backlog();
    const VacantRegions vacant = store_.vacant_regions();
    Sweep(store_, {}).for_each([&](Record record) {
      check_record(record);
      if (vacant.state_of(record.id()) != VacantRegions::State::kInUse) check_vacancy(record);
      if (row_table_) row_table_->check_entries(record);
      show_rows(record);
      if (quiescent_) check_links(record);
    });
    if (!quiescent_) return;
    index_.directory() != nullptr ? check_keys() : check_ring(some_node_, nodes_);
    if (lists_reached_ != lists_) {
      store_.fail(some_list_, "or another list cannot be reached: the chains hold " +
                                  std::to_string(lists_reached_) + " of " + std::to_string(lists_));
    }
  }

 private:
  void check_fixed_records() {
    if (store_.read(kRootHub)->kind() != Kind::kHub) store_.fail(kRootHub, "should be a hub");
    if (index_.directory() == nullptr) for_each_hub(store_, index_.find_root(0), [](Record) {});
    if (store_.read(kLongestHub)->kind() != Kind::kHub) store_.fail(kLongestHub, "should be a hub");
    for (const Placement placement : {Placement::kExtreme, Placement::kZero, Placement::kNull}) {
      const ListHead head = list_for(placement);
      if (store_.read(head.id)->kind() != head.kind) store_.fail(head.id, "should be a list");
    }
  }

  // An entry may be out of date, and then counts for nothing.
  void read_backlog() {
    std::vector<Backlog::Entry> entries;
    std::vector<uint8_t> codes;
    const size_t code_bytes = index_.codec().row_code().bytes();
    Backlog(index_).for_each_page([&](std::span<const Backlog::Entry> page) {
      entries.append_range(page);
      for (const Backlog::Entry& entry : page) {
        codes.append_range(std::span(entry.code, code_bytes));
      }
    });
    if (quiescent_ && entries.size() != Backlog(index_).size()) {
      throw Damage(index_.meta().backlog_root, "the wrong count of the backlog's rows");
    }
    codes.resize(codes.size() + 2 * simd::kLevelWordUnit);
    for (size_t i = 0; i < entries.size(); ++i) {
      store_.pages().yield();
      store_.check_reference(entries[i].id, entries[i].id);
      const LockedRecord record = store_.read(entries[i].id);
      if (record->key() == entries[i].key &&
          row_table_->is_code_of(record.record, &codes[i * code_bytes])) {
        in_backlog_.insert(entries[i].id);
      }
    }
  }

  void check_record(Record record) {
    const Id id = record.id();
    if (record.header().next != kNoId) store_.check_reference(record.header().next, id);
    if (record.degree() > 0 && !record.is_in_graph() && record.kind() != Kind::kHub) {
      store_.fail(id, "is a list with edges");
    }
    for (size_t i = 0; i < record.degree(); ++i) {
      store_.check_reference(record.target(i), id);
      if (!(record.length(i) >= 0 && std::isfinite(record.length(i)))) {
        store_.fail(id, "has an edge of invalid length");
      }
      if (record.is_live_node() &&
          (record.target(i) == id || record.find_edge(record.target(i)) < i)) {
        store_.fail(id, "has an edge to itself or the same edge twice");
      }
    }
    const Id successor = record.header().successor;
    if (record.is_live_node() && successor != id &&
        record.find_edge(successor) == record.degree()) {
      store_.fail(id, "has no edge to its successor");
    }
  }

  // An insert may have cleared the mark since, and VACUUM may then have freed the record again.
  void check_vacancy(Record record) {
    const auto is_marked = [&] {
      return store_.vacant_regions().state_of(record.id()) != VacantRegions::State::kInUse;
    };
    if (record.kind() != Kind::kHub && is_marked() &&
        store_.read(record.id())->kind() != Kind::kFree && is_marked()) {
      store_.fail(record.id(), "lies in a region that is marked as vacant");
    }
  }

  void show_rows(Record record) {
    rows_.clear();
    record.for_each_row([&](CoreRow row) { rows_.push_back(row); });
    if (rows_.empty()) return;
    const auto ignored = std::make_unique<bool[]>(rows_.size());
    call_host(store_.pages().guard(), [&] {
      if (visitor_.note_key != nullptr) visitor_.note_key(visitor_.context, record.key());
      visitor_.visit(visitor_.context, rows_.data(), static_cast<int>(rows_.size()), ignored.get());
    });
  }

  // An interrupted merge leaves edges to reserved records, which VACUUM then kills.
  static bool may_lead_to(Record node, Record target) {
    if (target.is_in_graph()) return target.key() == node.key();
    return target.kind() == Kind::kReserved || target.kind() == Kind::kDeadList;
  }

  void check_links(Record record) {
    if (record.is_unlinked() && !in_backlog_.contains(record.id())) {
      store_.fail(record.id(), "is unlinked but not in the backlog");
    }
    if (record.is_list() && record.id() >= kFixedRecords) {
      ++lists_;
      some_list_ = record.id();
    } else if (record.row_capacity() > 0) {
      check_chain(record);
    }
    if (!record.is_live_node()) return;
    ++nodes_;
    some_node_ = record.id();
    for (size_t i = 0; i < record.degree(); ++i) {
      const LockedRecord target = store_.read(record.target(i));
      if (!may_lead_to(record, target.record)) {
        store_.fail(record.id(), "has an edge to record " + std::to_string(record.target(i)) +
                                     ", which is not a node of its graph,");
      }
    }
  }

  void check_chain(Record owner) {
    const Kind kind = owner.is_list() ? owner.kind() : Kind::kCopies;
    Id from = owner.id();
    Id next = owner.header().next;
    for (uint64_t length = 1; (next = skip_dead(store_, from, next, &RecordHeader::next)) != kNoId;
         ++length) {
      store_.pages().yield();
      if (length > store_.id_limit()) store_.fail(next, "is on a loop of lists");
      const LockedRecord list = store_.read(next);
      if (list->kind() != kind || (kind == Kind::kCopies && !list->has_same_vector(owner))) {
        store_.fail(next, "is on the wrong chain");
      }
      ++lists_reached_;
      from = std::exchange(next, list->header().next);
    }
  }

  // If one walk meets every live node and returns, each can be reached from any other.
  void check_ring(Id first, uint64_t nodes) {
    Id id = first;
    for (uint64_t met = 1; met <= nodes; ++met) {
      store_.pages().yield();
      const RecordHeader header = store_.read(id)->header();
      if (header.kind != Kind::kNode) store_.fail(id, "is on the ring but not a node");
      const Id next = skip_dead(store_, id, header.successor, &RecordHeader::successor);
      if (next == kNoId || (next == first) != (met == nodes)) {
        store_.fail(id, "breaks the ring after " + std::to_string(met) + " of " +
                            std::to_string(nodes) + " nodes, leaving some unreachable,");
      }
      id = next;
    }
  }

  uint64_t count_living(const GraphRoot& root, Part link) {
    uint64_t count = 0;
    LinkCursor cursor(store_, root, link);
    while (cursor.next([](Record) {})) ++count;
    if (cursor.stray() != kNoId) store_.fail(cursor.stray(), "is linked among another kind or key");
    return count;
  }

  void check_keys() {
    uint64_t nodes_reached = 0;
    index_.for_each_root([&](const GraphRoot& root) {
      for (const Part link : kLinkParts) {
        const uint64_t count = count_living(root, link);
        (link == Part::kRing ? nodes_reached : lists_reached_) += count;
        if (link == Part::kRing) check_ring(first_living(store_, root, link), count);
      }
      for (const Part part : {Part::kHub, Part::kLongestHub}) {
        if (!root.has(part)) continue;
        const LockedRecord hub = store_.read(root[part]);
        if (hub->kind() != Kind::kHub || hub->key() != root.key()) {
          store_.fail(root[part], "is not the hub that the directory says");
        }
      }
    });
    if (nodes_reached != nodes_) {
      store_.fail(some_node_, "or another node is unreachable: the directory leads to " +
                                  std::to_string(nodes_reached) + " of " + std::to_string(nodes_));
    }
  }

  Index& index_;
  RecordStore& store_;
  const CoreRowVisitor& visitor_;
  bool quiescent_;
  std::optional<RowTableVerifier> row_table_;
  IdTable in_backlog_;
  std::vector<CoreRow> rows_;
  uint64_t nodes_ = 0;
  uint64_t lists_ = 0;
  uint64_t lists_reached_ = 0;
  Id some_node_ = kNoId;
  Id some_list_ = kRootHub;
};

}  // namespace

void verify(Index& index, const CoreRowVisitor& visitor, bool quiescent) {
  // The cached codec says nothing of its pages.
  Codec::read(index.pages(), index.meta());
  Blob(index.pages(), index.meta().sample_root).check_pages();
  Blob(index.pages(), index.meta().filter_root).check_pages();
  Verifier(index, visitor, quiescent).run();
}

}  // namespace pgdisk
