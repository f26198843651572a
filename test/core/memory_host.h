// A host in memory: an index's pages and the table that it indexes.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <vector>

#include "api/core.h"

namespace pgdisk::test {

using Vector = std::vector<float>;  // empty for NULL
using Page = std::array<uint8_t, CORE_PAGE_BYTES>;

struct CoreFailure : std::runtime_error {
  explicit CoreFailure(const CoreError& error)
      : std::runtime_error(error.message), kind(error.kind) {}
  CoreErrorKind kind;
};

// What a callback throws to play a server error.
struct ServerError {};

CoreOptions options_for(CoreMetric metric, int dimensions);

// As pgvector's operators compute it, with float32 sums.
double distance(CoreMetric metric, const Vector& a, const Vector& b);

// Where the table's rows lie. Tests number them from 1, and the core sees their places.
struct Heap {
  uint64_t rows_per_block = 13;
  uint64_t first_block = 0;
  uint64_t block_step = 1;  // above 1, as for a partial index
  uint64_t stripes = 1;     // rows go to so many parts of the table in turn

  CoreRow place_of(CoreRow row) const;
  // UINT64_MAX if no row can lie there.
  CoreRow row_at(CoreRow place) const;
};

struct Search {
  CoreOrder order = CORE_ORDER_RELAXED;
  int pool = 0;
  size_t memory_bytes = size_t{2} << 20;
  bool resume = true;
  size_t hint = 0;  // expected rows; by default the limit, in relaxed order
  uint64_t most_hops = 0;
  // If not 0, the scan is told after each row how many more it takes for so many to be kept.
  size_t expects = 0;
  // Sets whatever else the query is to have.
  std::function<void(CoreQuery&)> adjust = nullptr;
};

struct NewRow {
  Vector vector;
  CoreKey key = 0;
};

struct Statement {
  CoreArrival arrival = CORE_ROW_NEW;
  size_t memory_bytes = size_t{64} << 20;
  uint64_t file_bytes = UINT64_MAX;
  int threads = 1;
  // Whether a worker is said to be coming. Only link_backlog() plays it.
  bool has_worker = true;
};

class MemoryHost {
 public:
  explicit MemoryHost(const CoreOptions& options) : options(options) {}

  // The table. Rows count from 1, and are never reused.
  CoreRow add_to_table(Vector vector, CoreKey key = 0);
  void delete_from_table(CoreRow row) { is_live_.at(row - 1) = false; }
  bool is_live(CoreRow row) const { return row >= 1 && row <= table_.size() && is_live_[row - 1]; }
  const Vector& vector_of(CoreRow row) const { return table_.at(row - 1); }
  CoreKey key_of(CoreRow row) const { return keys_.at(row - 1); }
  std::vector<CoreRow> live_rows() const;

  // These throw CoreFailure.
  void build(size_t memory_bytes = size_t{1} << 30, int threads = 1);
  // A direct insert. The row is live only once that has succeeded.
  CoreRow insert(Vector vector, CoreKey key = 0);
  // The same for the rows of one statement, in whichever way the core chooses. Returns the first.
  CoreRow write(const std::vector<NewRow>& rows, const Statement& how = {});
  void link_backlog(size_t most_rows = SIZE_MAX);
  CoreVacuumCounts remove_rows();
  void consolidate(size_t memory_bytes = size_t{1} << 20);
  void vacuum() {
    remove_rows();
    consolidate();
  }
  uint64_t learn(const std::vector<Vector>& queries);
  void learn_again();
  // The first `limit` live rows that `keep` accepts, in the scan's order.
  std::vector<CoreRow> search(const Vector& query, size_t limit, const Search& how = {},
                              const std::function<bool(CoreRow)>& keep = nullptr);
  // Returns the stored rows, ascending.
  std::vector<CoreRow> verify();
  void calibrate();
  CoreStats stats();
  uint32_t prewarm(uint32_t max_pages);

  // The state that a crash at this moment would leave.
  MemoryHost after_crash() const;

  CoreOptions options;
  Heap heap;
  std::deque<Page> pages;

  // Called after each atomic write, with pages locked, and wherever the core holds none.
  std::function<void()> after_write;
  std::function<void()> at_yield;
  // Whether prefetch reports as missing each page that this search has not yet locked.
  bool is_cold = false;
  std::set<uint32_t> cold_blocks_read;

  CoreScanCounts last_scan{};
  size_t sorter_bytes = 0;  // held by the search that is running
  uint64_t pages_written = 0;
  std::set<uint32_t> dirty_blocks;
  uint64_t bytes_spilled = 0;
  size_t open_files() const { return files_.size(); }
  bool is_writer_running() const { return writers_ != 0; }
  bool is_key_locked() const { return is_key_locked_; }
  bool is_merging() const { return is_merging_; }
  uint64_t exclusive_writer_locks = 0;

 private:
  friend struct Callbacks;

  void check(bool succeeded);

  const Statement* statement_ = nullptr;             // the last to begin
  std::vector<std::pair<CoreRow, size_t>> running_;  // their rows, which VACUUM must leave
  std::vector<Vector> table_;
  std::vector<CoreKey> keys_;
  std::vector<bool> is_live_;
  std::set<uint32_t> has_room_;
  std::map<int, std::vector<uint8_t>> files_;
  int next_file_ = 0;

  struct Lock {
    uint32_t block;
    bool exclusive;
  };
  std::vector<Lock> locks_;
  int writers_ = 0;  // -1 if exclusive
  bool is_key_locked_ = false;
  bool is_merging_ = false;
};

}  // namespace pgdisk::test
