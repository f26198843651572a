// OdinANN's direct insert. Every prefix of its page writes leaves a valid index.
#pragma once

#include <vector>

#include "layout/index.h"
#include "update/linker.h"

namespace pgdisk {

class Inserter {
 public:
  explicit Inserter(const CorePages& pages);

  void insert(CoreRow row, CoreKey key, const void* vector, size_t beam_width);

 private:
  bool try_insert(CoreRow row, size_t beam_width);
  bool try_link(CoreRow row);
  void sample_new_node(CoreRow row);
  void sample_for_key();
  void offer_as_longest(const GraphRoot& root);

  void add_to_lists(CoreRow row, CoreKey key, Kind kind);
  bool add_row(Id owner, Kind list_kind, CoreRow row);
  void ensure_centre();
  bool try_start_index();
  bool try_start_key(CoreRow row);
  bool find_live_nodes();
  void start_ring();

  Index index_;
  Linker linker_;

  simd::Aligned<float> point_;
  std::vector<float> scratch_;
  RecordBuffer image_;
  Id created_ = kNoId;
};

}  // namespace pgdisk
