// The stages of a build, in order. Each streams spools through batches of bounded size, so one
// algorithm serves inside and beyond memory.
#pragma once

#include <cstdint>
#include <memory>

#include "build/back_edges.h"
#include "build/build_context.h"
#include "build/clusters.h"

namespace pgdisk {

// Sorts the points by key, and each key's into a k-means tree's order. Further rows with one vector
// go to `lists`, as do those of `listed`.
void partition(BuildContext& build, std::unique_ptr<Spool> points, std::unique_ptr<Spool> listed,
               Clusters& clusters, Spool& lists);

// Appends each of the graph's clusters' `length` nearest, nearest first, starting with itself.
void find_shortlists(BuildContext& build, const Clusters& clusters, const GraphExtent& graph,
                     size_t length, Spool& shortlists);

// Vamana's first pass, with the search replaced by matrix products over nearby clusters. Appends
// max_degree targets for each node to `edges`, padded with kNoId, and offers each edge back.
void find_neighbors(BuildContext& build, const Clusters& clusters, Spool& edges,
                    BackEdges& back_edges);

// Where the nodes and the lists start among the index's ids, unless the points have theirs.
struct Numbering {
  Id first_node;
  Id first_list;

  Id list_id(Id number) const { return number == kNoId ? kNoId : first_list + number; }
};

// A merge's access to the nodes that are in the index already.
class LinkedNodes {
 public:
  struct Revision {
    Record before;
    Record after;
  };

  // Fills in each record, given its id.
  virtual void read(std::span<MutableRecord> records) = 0;
  virtual void write(std::span<Revision> revisions) = 0;

 protected:
  ~LinkedNodes() = default;
};

// Vamana's second pass: prunes each node's edges with those offered back. It gives `add` the record
// of each new node, in order, with the next one of its graph for a successor.
void write_nodes(BuildContext& build, const Clusters& clusters, const Spool& edges,
                 BackEdges& back_edges, Numbering numbering, FunctionRef<void(Record)> add,
                 LinkedNodes* linked = nullptr);

}  // namespace pgdisk
