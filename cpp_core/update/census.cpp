#include "update/census.h"

#include <algorithm>

namespace pgdisk {
namespace {

using State = VacantRegions::State;

// Any more wait for the next consolidation.
constexpr size_t kMostSpentNodes = 65536;

// kInUse unless all of the ids are free. With `may_wait`, it reads ahead and can be cancelled.
State state_of_ids(RecordStore& store, Id first, Id end, bool may_wait) {
  const uint32_t step = store.geometry().slots_per_page();
  std::vector<uint8_t> records(size_t{step} * store.shape().slot_bytes);
  std::vector<Id> ahead;
  State state = State::kSetApart;
  for (Id id = first; id < end; id += step) {
    if (may_wait && (id - first) / step % CORE_MAX_BEAM_WIDTH == 0) {
      store.pages().yield();
      ahead.clear();
      for (Id next = id; next < end && ahead.size() < CORE_MAX_BEAM_WIDTH; next += step) {
        ahead.push_back(next);
      }
      store.prefetch(ahead);
    }
    if (!store.copy_run(id, step, records.data())) continue;
    state = State::kFree;
    for (size_t at = 0; at < records.size(); at += store.shape().slot_bytes) {
      if (Record(&records[at], store.shape()).kind() != Kind::kFree) return State::kInUse;
    }
  }
  return state;
}

}  // namespace

bool is_spent(Record record) {
  if (record.row_capacity() == 0 || record.id() < kFixedRecords) return false;
  return record.row_count() == 0 && (record.is_list() || record.header().next == kNoId);
}

bool kill_if_spent(MutableRecord record) {
  if (!is_spent(record)) return false;
  record.header().kind = record.is_live_node() ? Kind::kTombstone : Kind::kDeadList;
  return true;
}

uint64_t advertise_vacant_regions(RecordStore& store) {
  const VacantRegions vacant = store.vacant_regions();
  if (vacant.empty()) return 0;
  uint64_t pages = 0;
  for (Id id = 0, limit = store.id_limit(); id < limit; id += store.geometry().slots_per_page()) {
    if (vacant.state_of(id) != State::kFree) continue;
    store.note_free(id);
    if (++pages % 1024 == 0) store.pages().yield();
  }
  return pages;
}

void Census::add(RecordStore& store, const Sweep& sweep) {
  if (is_region_used_.empty()) {
    region_bits_ = VacantRegions::bits_for(store.shape(), store.id_limit());
    is_region_used_.resize(VacantRegions::kCount);
  }
  const size_t region = sweep.id(0) / VacantRegions::ids_per_region(store.shape(), region_bits_);
  size_t unused = 0;
  for (size_t i = 0; i < sweep.size(); ++i) {
    const Record record = sweep[i];
    if (record.kind() == Kind::kFree) {
      store.note_free(sweep.id(i));
      ++unused;
    } else if (record.is_dead()) {
      ++dead;
    } else {
      is_region_used_.at(region) = true;
      const size_t rows = record.row_count();
      counts.rows += rows;
      live += record.row_capacity() > 0 ? 1 : 0;
      if (rows == 0 && record.is_live_node() && spent_.size() < kMostSpentNodes &&
          is_spent(store.read(record.id()).record)) {
        spent_.push_back(record.id());
      }
    }
  }
  counts.empty_pages += unused == sweep.size() ? 1 : 0;
}

void Census::save(Index& index) {
  if (index.row_table() != nullptr) {
    counts.empty_pages += advertise_vacant_regions(index.store());
    kill_spent_nodes(index.store());
  }
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    meta.live_records = live;
    meta.dead_records = dead;
  });
  if (index.row_table() != nullptr) mark_vacant_regions(index);
}

// A node that has outlived its rows for the sake of its lists has no entry to be found by.
void Census::kill_spent_nodes(RecordStore& store) {
  store.edit_many(spent_, [&](MutableRecord node) {
    if (!kill_if_spent(node)) return false;
    --live;
    ++dead;
    return true;
  });
}

// Each region is read twice, so that inserts wait only while its pages are in memory.
void Census::mark_vacant_regions(Index& index) {
  RecordStore& store = index.store();
  const VacantRegions before = store.vacant_regions();
  const bool is_resized = Metapage::read(index.pages()).region_bits != region_bits_;
  const uint64_t ids = VacantRegions::ids_per_region(store.shape(), region_bits_);
  const size_t regions = std::min<size_t>(store.id_limit() / ids, is_region_used_.size());
  for (size_t region = 0; region < regions; ++region) {
    const auto first = static_cast<Id>(region * ids);
    if (is_region_used_[region] || (!is_resized && before.state_of(first) != State::kInUse) ||
        state_of_ids(store, first, first + ids, true) == State::kInUse) {
      continue;
    }
    const WriterLock lock(index.pages(), CORE_WRITERS_EXCLUSIVE);
    if (const State state = state_of_ids(store, first, first + ids, false);
        state != State::kInUse) {
      VacantRegions::mark(index.pages(), region_bits_, region, state);
    }
  }
}

}  // namespace pgdisk
