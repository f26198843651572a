// A row's code: its point at a bit or a few a dimension, and the lowest score that this makes
// likely. The estimator is RaBitQ's. docs/row-codes.md derives the bound.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "quantize/centres.h"
#include "quantize/denoiser.h"
#include "quantize/space.h"

namespace pgdisk {

// A point is split along a centre. The levels of the residual's direction follow this header.
struct RowCodeHeader {
  float along;        // the length of the part along the centre, with its sign
  float length;       // of the residual
  float gain;         // turns a unit vector's dot product with the levels into a cosine
  uint16_t rounding;  // bfloat16: how far the point was from the truth before it was coded
  uint8_t tangent;    // of the angle between the residual and the levels, in kTangentUnit
  uint8_t centre;
};
static_assert(sizeof(RowCodeHeader) == 16);

struct RowCodeShape {
  size_t dims = 0;
  int bits = 0;  // a dimension: 1, 2, 4 or 8

  size_t words() const { return dims * bits / 16; }
  size_t bytes() const { return sizeof(RowCodeHeader) + 2 * words(); }
};

// `rounding` is the norm of the point's own error. `scratch` holds 2 * dims floats.
void encode_row(RowCodeShape shape, const Centres& centres, const float* point, float rounding,
                float* scratch, uint8_t* code);

// Whether the code is the point's, but for the last bits that processors differ in.
bool is_row_code_of(RowCodeShape shape, const Centres& centres, const float* point, float* scratch,
                    const uint8_t* code);

// Ranks codes against one query. A code always gets the same rank.
class CodeRanker {
 public:
  // A rank lies `deviations` standard errors below the estimated score. `point` and `denoised`,
  // which may be null, are borrowed.
  void aim(RowCodeShape shape, const Space& space, Metric metric, const float* point,
           float deviations, const DenoisedQuery* denoised = nullptr);

  // Ranking has two steps. The second is one long chain of arithmetic, which the processor overlaps
  // with the next code's only if each step has a loop of its own.
  // The code's centre must be among `centres`. Loads up to 2 * kLevelWordUnit bytes past the code.
  int32_t multiply(const Centres& centres, const uint8_t* code);
  float rank(const uint8_t* code, int32_t product) const;

 private:
  // The query, split along one centre.
  struct View {
    bool is_ready = false;
    float along = 0;
    float length = 0;
    // The residual's direction is unit * weights.
    float unit = 0;
    simd::Aligned<int16_t> weights;
    int32_t zero = 0;  // twice the weights' dot product with levels that all stand for zero
  };

  const View& view_for(const Centres& centres, const uint8_t* code);
  void prepare(View& view, const Centre& centre);
  int32_t product(const View& view, const uint8_t* code) const;
  float rank_for_point(const uint8_t* code, int32_t product) const;

  RowCodeShape shape_;
  const float* point_ = nullptr;
  bool by_inner_product_ = false;
  float norm_ = 0;
  float spread_ = 0;  // deviations / sqrt(dims - 1)
  float relative_slack_ = 0;
  float absolute_slack_ = 0;
  std::vector<View> views_;  // by centre
  std::vector<float> residual_;

  // If this is set, point_ is its point, and whole_ gives the highest likely score for the query.
  const DenoisedQuery* denoised_ = nullptr;
  std::unique_ptr<CodeRanker> whole_;
  float rest_spread_ = 0;
};

}  // namespace pgdisk
