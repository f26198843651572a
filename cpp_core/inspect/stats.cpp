#include "inspect/inspect.h"
#include "layout/query_sample.h"

namespace pgdisk {

CoreStats collect_stats(Index& index) {
  const Metapage& meta = index.meta();
  CoreStats stats{};
  stats.format_version = static_cast<int>(meta.version);
  stats.shape = meta.shape.summary();
  stats.options = {.metric = meta.shape.metric.code(),
                   .element = static_cast<CoreElement>(meta.shape.element),
                   .dimensions = meta.shape.source_dims,
                   .max_neighbors = meta.shape.max_degree,
                   .build_pool = static_cast<int>(meta.build_pool),
                   .alpha = meta.alpha,
                   .train_codebook = meta.is_trained != 0,
                   .max_chunks = meta.shape.chunks,
                   .training_samples = 0,
                   .update_combining = meta.shape.update_combining != 0,
                   .format_version = stats.format_version,
                   .has_keys = meta.shape.has_keys()};
  if (meta.shape.has_keys())
    index.for_each_root([&](const GraphRoot& root) { stats.keys += root.has_links() ? 1 : 0; });

  for (Sweep sweep(index.store(), {}); sweep.next();) {
    for (size_t i = 0; i < sweep.size(); ++i) {
      const Record record = sweep[i];
      stats.rows += record.row_count();
      if (!record.has_vector()) stats.rows_outside_graph += record.row_count();
      if (record.is_unlinked()) ++stats.unlinked_rows;
      if (record.kind() == Kind::kFree) ++stats.free_slots;
      if (record.is_dead()) ++stats.tombstones;
      if (record.is_live_node()) {
        ++stats.nodes;
        stats.edges += record.degree();
        stats.learned_edges += record.learned_degree();
      }
    }
  }
  stats.sample_queries = QuerySample(index).size();
  return stats;
}

}  // namespace pgdisk
