// Builds an index from rows, within a memory budget. docs/architecture.md gives the method.
#pragma once

#include "build/build_context.h"
#include "build/page_writer.h"
#include "build/row_loader.h"
#include "build/stages.h"

namespace pgdisk {

class Builder {
 public:
  Builder(const CoreBuildHost& host, const CoreOptions& options, size_t memory_bytes,
          size_t threads)
      : build_(host, options, memory_bytes, threads),
        lists_(build_.spools),
        loader_(build_, lists_) {}

  void add(CoreRow row, CoreKey key, const void* vector) { loader_.add(row, key, vector); }
  void finish();

 private:
  // Of one graph's chain of hubs.
  struct HubIds {
    Id root;
    Id second;

    Id operator[](size_t hub) const { return hub == 0 ? root : second + hub - 1; }
  };

  bool train_codebook(const Clusters& clusters, const Spool& edges);
  void list_directory(const Clusters& clusters, Numbering numbering, Spool& entries) const;
  void write_hub(size_t hub, const GraphExtent& graph, HubIds ids, const Clusters& clusters,
                 Numbering numbering, PageWriter& writer);
  void write_longest_hub(const GraphExtent& graph, Id id, const Clusters& clusters,
                         Numbering numbering, PageWriter& writer);
  void write_hubs_of_keys(const Clusters& clusters, Numbering numbering, PageWriter& writer);
  void write_lists(Numbering numbering, PageWriter& writer);

  BuildContext build_;
  Spool lists_;
  RowLoader loader_;
};

}  // namespace pgdisk
