// Fits an index to queries that are unlike its rows. docs/unlike-queries.md gives the method.
//
// Call these with no page and no writers' lock held. They hold up no reader or writer, and may be
// cut short anywhere. They do nothing in format 1.
#pragma once

#include <span>

#include "layout/index.h"

namespace pgdisk {

struct LearningBudget {
  size_t memory_bytes;
  int threads;
};

enum class Occasion : uint8_t {
  kMerge,   // more rows are likely to follow, so half of the records must be new
  kUpkeep,  // a build or VACUUM: a quarter
};

// Learns from these vectors, which may be null, and keeps them in place of any earlier sample.
// Returns how many have a point. If none has, nothing changes.
size_t learn_sample(Index& index, std::span<const void* const> queries, LearningBudget budget);

// Learns from the sample that the index keeps and, under inner product, from its own rows, if
// enough of the records are new since it last did. True if searches may have changed.
bool learn_again(Index& index, Occasion occasion, LearningBudget budget);
// The same test, for callers that have not opened the index.
bool should_learn_again(const Metapage& meta, Occasion occasion);

// To be told of the records that VACUUM frees, and of those that lose their learned edges.
void count_replaced_records(Index& index, uint64_t count);

}  // namespace pgdisk
