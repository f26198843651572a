#include "samples.h"

#include <algorithm>
#include <cmath>

#include "matches.h"

namespace pgdisk::test {

Vector gaussian(Generator& generator, size_t dims, float deviation) {
  std::normal_distribution<float> normal(0, deviation);
  Vector vector(dims);
  for (float& value : vector) value = normal(generator);
  return vector;
}

std::vector<Vector> clusters(Generator& generator, size_t count, size_t dims, size_t cluster_count,
                             float spread) {
  constexpr size_t kIntrinsicDims = 6;
  std::vector<Vector> points;
  Vector centre;
  Vector basis;
  for (size_t i = 0; i < count; ++i) {
    if (i % (count / cluster_count) == 0) {
      centre = gaussian(generator, dims);
      basis = gaussian(generator, kIntrinsicDims * dims, spread / 6);
    }
    Vector point = centre;
    const Vector latent = gaussian(generator, kIntrinsicDims);
    for (size_t at = 0; at < basis.size(); ++at) point[at % dims] += latent[at / dims] * basis[at];
    points.push_back(point);
  }
  return points;
}

std::vector<Vector> queries_near(Generator& generator, const std::vector<Vector>& points,
                                 size_t count) {
  std::vector<Vector> queries;
  while (queries.size() < count) {
    const size_t at = generator() % (points.size() - 1);
    Vector query = points[at];
    for (size_t dim = 0; dim < query.size(); ++dim) {
      query[dim] = (query[dim] + points[at + 1][dim]) / 2;
    }
    queries.push_back(query);
  }
  return queries;
}

Vector scaled(Vector vector, float factor, float offset) {
  for (float& value : vector) value = value * factor + offset;
  return vector;
}

std::vector<Vector> awkward_points(Generator& generator, size_t dims) {
  std::vector<Vector> points = clusters(generator, 900, dims, 6);
  for (size_t i = 0; i < 5; ++i) {
    for (const float factor : {1e20F, 1e10F, 1e-10F, 1e-25F, 0.0F}) {
      points.insert(points.begin(), scaled(points.back(), factor * static_cast<float>(i + 1)));
    }
  }
  points.insert(points.end(), 300, Vector());
  points.insert(points.end(), 300, points[500]);
  return points;
}

void ask_for_every_block(CoreQuery& query) {
  static CoreRow block;
  static CoreFilter filter;
  filter.is_trusted = true;
  filter.rows = 1;
  filter.begin = [](void*) { block = 0; };
  filter.next = [](void*, CoreRow* rows, int room) {
    int count = 0;
    while (count < room && block < 500) rows[count++] = block++ << 16;
    return count;
  };
  query.filter = &filter;
}

MemoryHost built(const CoreOptions& options, const std::vector<Vector>& points) {
  MemoryHost host(options);
  for (const Vector& point : points) host.add_to_table(point);
  host.build();
  return host;
}

MemoryHost grown(const CoreOptions& options, const std::vector<Vector>& points) {
  MemoryHost host = built(options, {});
  for (const Vector& point : points) host.insert(point);
  return host;
}

std::vector<SortKey> keys_of(const MemoryHost& host, const std::vector<CoreRow>& rows,
                             const Vector& query) {
  std::vector<SortKey> keys;
  for (const CoreRow row : rows) {
    if (host.vector_of(row).empty() || query.empty()) {
      keys.emplace_back(2, 0);
    } else {
      const double value = distance(host.options.metric, host.vector_of(row), query);
      keys.push_back(std::isnan(value) ? SortKey(1, 0) : SortKey(0, value));
    }
  }
  return keys;
}

std::vector<SortKey> exact_keys(const MemoryHost& host, const Vector& query) {
  std::vector<SortKey> keys = keys_of(host, host.live_rows(), query);
  std::ranges::sort(keys);
  return keys;
}

double recall(MemoryHost& host, const std::vector<Vector>& queries, size_t k, const Search& how) {
  size_t hits = 0;
  size_t total = 0;
  for (const Vector& query : queries) {
    std::vector<SortKey> truth = exact_keys(host, query);
    truth.resize(std::min(k, truth.size()));
    hits += count_matches(truth, keys_of(host, host.search(query, k, how), query));
    total += truth.size();
  }
  return static_cast<double>(hits) / static_cast<double>(total);
}

}  // namespace pgdisk::test
