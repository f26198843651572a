// OdinANN's direct insert. Every prefix of its page writes leaves a valid index.
#pragma once

#include <vector>

#include "layout/index.h"
#include "update/linker.h"

namespace pgdisk {

class Inserter {
 public:
  Inserter(Index& index, size_t beam_width);

  // Returns the node that has the row, in itself or in its lists; kNoId if it is outside the graph.
  Id insert(CoreRow row, CoreKey key, const void* vector);
  // Adds the row only if a short search finds a node that has its vector.
  bool try_to_join_node(CoreRow row, CoreKey key, const void* vector);
  // For a row that has the vector of `node`. The caller must keep VACUUM from freeing that.
  void insert_copy(CoreRow row, Id node);

  // Links a record of the backlog, if it is still unlinked.
  void link(Id id);
  // See Linker::relink.
  void relink(Id node) { linker_.relink(node, beam_width_); }

 private:
  void make_image(CoreRow row, CoreKey key);
  Id link_image();
  bool try_to_link_image();
  bool try_to_splice();
  bool try_to_join(Id twin);
  bool is_overtaken();

  void sample_new_node();
  void sample_for_key();
  void offer_as_longest(const GraphRoot& root);

  void add_to_lists(CoreRow row, CoreKey key, Kind kind);
  bool add_row(Id owner, Kind list_kind, CoreRow row);
  Id add_list(Id owner, Id first, Id living, MutableRecord list);

  bool try_start_index();
  bool try_start_key();
  bool find_live_nodes();
  void start_ring();

  Index& index_;
  size_t beam_width_;
  Linker linker_;

  // The node being linked. Until it is, its id is kNoId, or that of an unlinked record.
  RecordBuffer image_;
  simd::Aligned<float> point_;
  std::vector<float> scratch_;
  Id created_ = kNoId;
  Id twin_ = kNoId;  // the node that took its row instead
};

}  // namespace pgdisk
