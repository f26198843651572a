// Rows that need no ranking, since whole groups of them lie at one distance: the NaNs and NULLs
// that follow an ordinary query's numbers, and all rows if the query is zero or NULL.
#pragma once

#include <optional>
#include <vector>

#include "layout/index.h"
#include "search/list_reader.h"
#include "search/pending_rows.h"
#include "search/scope.h"
#include "search/wanted_rows.h"

namespace pgdisk {

class TiedRows {
 public:
  TiedRows(Index& index, PendingRows& pending) : index_(index), pending_(pending) {}

  // An extreme query may give NaN with any row, so only its NULLs are known.
  void start(Placement query, const WantedRows& wanted, size_t memory_bytes);
  // Adds some more rows, perhaps none, to an empty `out`. False at the end.
  bool next(std::vector<PendingRow>& out);

  // In place of that, for an index with keys: shows all the rows, some perhaps twice.
  void for_each_row(const Scope& scope, FunctionRef<void(Key, CoreRow)> use);

  // Of all queries.
  uint64_t passes() const { return passes_; }
  uint64_t records_swept() const { return records_swept_; }

 private:
  struct Group {
    std::optional<Placement> list;  // or else every row that is not NULL
    Key key;
  };

  bool is_in_group(CoreRow row, Group group);
  bool read_list(Placement list, FunctionRef<void(CoreRow)> use);
  bool read_all_but_nulls(FunctionRef<void(CoreRow)> use);

  Index& index_;
  PendingRows& pending_;
  size_t memory_bytes_ = 0;
  std::vector<Group> groups_;  // those still to come
  std::optional<ListReader> reader_;
  std::optional<Sweep> sweep_;
  uint64_t passes_ = 0;
  uint64_t records_swept_ = 0;
};

}  // namespace pgdisk
