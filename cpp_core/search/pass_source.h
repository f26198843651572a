// Rows from sequential passes over the records, in order of lowest possible score. Format 1 has
// no other way, nor has a query that names keys, whose pass follows their links.
//
// It takes in every record that the graph search did not, so a scan read to its end has seen every
// row, once.
#pragma once

#include "layout/index.h"
#include "search/collector.h"
#include "search/frontier.h"
#include "search/host_sorter.h"
#include "search/remaining_records.h"
#include "search/row_source.h"
#include "search/scope.h"

namespace pgdisk {

class PassSource final : public CompleteSource {
 public:
  PassSource(Index& index, const Scope& scope, Collector& collector, HostSorter& sorter)
      : index_(index), scope_(scope), collector_(collector), remaining_(sorter) {}

  // If the query is not scored, only for_each_remaining_row may follow.
  void start(bool is_scored, size_t memory_bytes);
  // It leaves out the records that `searched` has claimed by the time of a pass.
  void leave_out(const Frontier& searched) { searched_ = &searched; }
  bool gather(Batch batch) override;
  void for_each_remaining_row(FunctionRef<void(CoreRow)> use) override;

  // Of all queries.
  uint64_t passes() const { return passes_; }
  uint64_t records_swept() const { return records_swept_; }

 private:
  template <class Use>
  void for_each_remaining_record(Use use);

  Index& index_;
  const Scope& scope_;
  Collector& collector_;
  RemainingRecords remaining_;
  bool is_scored_ = false;
  const Frontier* searched_ = nullptr;
  uint64_t passes_ = 0;
  uint64_t records_swept_ = 0;
};

}  // namespace pgdisk
