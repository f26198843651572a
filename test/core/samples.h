// Seeded vectors, and the answers that brute force gives.
#pragma once

#include <random>
#include <vector>

#include "memory_host.h"

namespace pgdisk::test {

using Generator = std::mt19937;

Vector gaussian(Generator& generator, size_t dims, float deviation = 1);

// Points of low intrinsic dimension, one cluster after another.
std::vector<Vector> clusters(Generator& generator, size_t count, size_t dims, size_t cluster_count,
                             float spread = 1);

// Midpoints of random points and their successors.
std::vector<Vector> queries_near(Generator& generator, const std::vector<Vector>& points,
                                 size_t count);

Vector scaled(Vector vector, float factor, float offset = 0);

// Ordinary rows, and every kind that is not. The last are copies of one vector.
std::vector<Vector> awkward_points(Generator& generator, size_t dims);

MemoryHost built(const CoreOptions& options, const std::vector<Vector>& points);
MemoryHost grown(const CoreOptions& options, const std::vector<Vector>& points);

// Gives the query a filter of the first 500 heap blocks, which claims to be tiny. Their rows are
// then all ranked by their codes.
void ask_for_every_block(CoreQuery& query);

// Sorts as PostgreSQL does: numbers, then NaN, then NULL.
using SortKey = std::pair<int, double>;
std::vector<SortKey> keys_of(const MemoryHost& host, const std::vector<CoreRow>& rows,
                             const Vector& query);
std::vector<SortKey> exact_keys(const MemoryHost& host, const Vector& query);

// The share of the rows returned that are no farther than the true k-th.
double recall(MemoryHost& host, const std::vector<Vector>& queries, size_t k,
              const Search& how = {});

}  // namespace pgdisk::test
