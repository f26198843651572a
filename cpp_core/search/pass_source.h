// Rows from sequential passes over the records, in order of lowest possible score. Format 1 has
// no other way.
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

namespace pgdisk {

class PassSource final : public CompleteSource {
 public:
  PassSource(Index& index, Collector& collector, HostSorter& sorter)
      : index_(index), collector_(collector), remaining_(sorter) {}

  // It leaves out the records that `searched` has claimed by the time of a pass. That is null if
  // the query is not scored, and then only for_each_remaining_row may follow.
  void start(const Frontier* searched, size_t memory_bytes);
  bool gather(Batch batch) override;
  void for_each_remaining_row(FunctionRef<void(CoreRow)> use) override;

  // Of all queries.
  uint64_t passes() const { return passes_; }
  uint64_t records_swept() const { return records_swept_; }

 private:
  template <class Use>
  void for_each_remaining_record(Use use);

  Index& index_;
  Collector& collector_;
  RemainingRecords remaining_;
  const Frontier* searched_ = nullptr;
  uint64_t passes_ = 0;
  uint64_t records_swept_ = 0;
};

}  // namespace pgdisk
