// The worst of the `size` best scores so far: a candidate beyond it is not worth a read.
#pragma once

#include <algorithm>
#include <vector>

#include "base/numbers.h"

namespace pgdisk {

class Pool {
 public:
  void reset(size_t size) {
    size_ = size;
    heap_.clear();
  }
  float bound() const { return heap_.size() < size_ ? kInfinity : heap_.front(); }
  void offer(float score) {
    if (!(score < bound())) return;
    if (heap_.size() == size_) {
      std::ranges::pop_heap(heap_);
      heap_.pop_back();
    }
    heap_.push_back(score);
    std::ranges::push_heap(heap_);
  }

 private:
  size_t size_ = 1;
  std::vector<float> heap_;
};

}  // namespace pgdisk
