// The first stage of a build: turns the table's vectors into points as the host hands them over.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "build/build_context.h"
#include "build/list_chain.h"
#include "build/row_table_writer.h"

namespace pgdisk {

class RowLoader {
 public:
  RowLoader(BuildContext& build, Spool& lists);

  void add(CoreRow row, CoreKey key, const void* vector);
  std::unique_ptr<Spool> finish();
  // After that, with keys: a point for each row outside the graph, of its list's kind.
  std::unique_ptr<Spool> take_listed() { return std::move(listed_); }

  RowRange rows() const { return rows_; }
  bool has_centre() const { return has_centre_; }
  // After finish(): the number of the first list under a fixed one.
  Id first_list(Placement placement) { return chain(placement).finish(); }

 private:
  struct Batch {
    std::vector<CoreRow> rows;
    std::vector<CoreKey> keys;
    std::vector<uint8_t> vectors;
    std::vector<Placement> placements;
    Points points;
  };

  void add_listed(CoreRow row, CoreKey key, Placement placement);
  void submit();
  void collect();
  void choose_centre(const Batch& batch);
  void find_later_centres();
  void convert(Batch& batch, size_t task) const;
  ListChain& chain(Placement placement) {
    return chains_.at(list_for(placement).id - kExtremeRows);
  }

  BuildContext& build_;
  size_t source_bytes_;
  size_t batch_rows_;
  RowRange rows_;
  bool has_centre_ = false;
  std::unique_ptr<Spool> points_;
  std::unique_ptr<Spool> listed_;
  std::array<ListChain, 3> chains_;
  Batch filling_;
  Batch converting_;
  std::optional<Workers::Job> job_;  // last, so that it ends first
};

}  // namespace pgdisk
