// Scores records, and the targets of their edges, against one point. Lower is nearer.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layout/index.h"
#include "quantize/denoiser.h"
#include "quantize/offsets.h"

namespace pgdisk {

struct Score {
  float value;
  float deviation;  // of value from the truth, through rounding of the stored vector
};

// What a record's edges tell of their targets' scores.
struct EdgeEstimates {
  std::span<const Id> targets;
  std::span<const float> scores;
  std::span<const float> errors;  // standard errors

  Ranked ranked(size_t i, float margin = 0) const {
    return {scores[i] - margin * errors[i], targets[i]};
  }
};

class Scorer {
 public:
  explicit Scorer(const Shape& shape);

  // Scores are squared distances between points. That is all that the graph's upkeep needs.
  void aim_at_point(const Codec& codec, const float* point);
  // Scores are those of the index's metric: squared distances, or negated inner products.
  // It may read pages, so none may be locked.
  void aim_at_query(Index& index, const float* point);

  // Null unless estimates go by a part of the query.
  const DenoisedQuery* denoised() const { return is_denoised_ ? &denoised_ : nullptr; }
  // The graph can find the rows that score below this.
  float searchable_limit() const;

  // Whether the best scores may be those of the longest vectors, wherever these lie.
  bool favors_long_vectors() const { return by_inner_product_; }

  // The record must have a vector.
  Score score(Record record);

  // These three are about the record last scored.
  //
  // How far it is from the point, as edges are measured. For a query by inner product, that is from
  // the line through the origin and the query.
  float distance(Record record) const;
  // For a point, the offset from the record to it.
  Offset offset();
  // `rounding_margin` says how many times over to lower the scores for the rounding of the vectors.
  EdgeEstimates estimate_edges(Record record, float rounding_margin);

 private:
  Score score_inner_product(Record record);
  void improve_estimates(Record record, float rounding_margin);

  const Codec* codec_ = nullptr;
  const float* point_ = nullptr;
  bool by_inner_product_ = false;
  float point_norm_ = 0;
  float per_dimension_ = 0;  // 1 / sqrt(dims)

  simd::Aligned<float> difference_;
  float squared_difference_ = 0;
  float value_ = 0;
  float rounding_ = 0;    // what rounding may add to an edge's estimate
  float projection_ = 0;  // inner product: the multiple of the record that is nearest the query
  Offsets offset_;
  float cosine_error_;
  std::vector<Id> targets_;
  std::vector<float> scores_;
  std::vector<float> errors_;

  bool is_denoised_ = false;
  DenoisedQuery denoised_;
  std::unique_ptr<Scorer> denoised_scorer_;
};

}  // namespace pgdisk
