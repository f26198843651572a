// The queries that an index was given to learn from, in random order. It keeps their points, to
// learn again as its rows change.
//
// The first few are held out: they choose no edge, so trials of them show what other queries get.
#pragma once

#include "layout/blob.h"

namespace pgdisk {

class QuerySample {
 public:
  // Sets the point of the query with this number.
  using Source = FunctionRef<void(size_t, simd::Aligned<float>&)>;

  // As it is now. It is empty if the index has none.
  explicit QuerySample(Index& index);

  static size_t capacity(const Shape& shape);
  static void replace(Index& index, size_t count, size_t held_out, Source source);

  size_t size() const { return sizes_.count; }
  size_t held_out() const { return sizes_.held_out; }

  // False if the sample has been replaced meanwhile. Call it with no page locked.
  bool read(size_t number, simd::Aligned<float>& point) const;

 private:
  struct Sizes {
    uint32_t count;
    uint32_t held_out;
  };

  size_t dims_;
  Blob blob_;
  Sizes sizes_{};
};

}  // namespace pgdisk
