// The k smallest of some values.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>
#include <vector>

#include "base/numbers.h"

namespace pgdisk {

// For values that come one at a time, where the k-th so far is needed after each. T is float,
// Ranked, or a type that is ordered and whose default value is the greatest.
template <class T>
class TopK {
 public:
  explicit TopK(size_t k = 1) : k_(k) {}

  void reset(size_t k) {
    k_ = k;
    heap_.clear();
  }

  // Values that have been dropped stay so.
  void raise_k(size_t k) { k_ = std::max(k_, k); }

  bool is_full() const { return heap_.size() >= k_; }
  // Only a value below this is kept.
  T bound() const { return is_full() ? heap_.front() : greatest(); }

  void offer(const T& value) {
    if (!(value < bound())) return;
    if (is_full()) {
      std::pop_heap(heap_.begin(), heap_.end());
      heap_.pop_back();
    }
    heap_.push_back(value);
    std::push_heap(heap_.begin(), heap_.end());
  }

  std::span<const T> unordered() const { return heap_; }
  // Ascending.
  std::vector<T> sorted() const {
    std::vector<T> values = heap_;
    std::sort_heap(values.begin(), values.end());
    return values;
  }

 private:
  static T greatest() {
    if constexpr (std::is_same_v<T, float>) {
      return kInfinity;
    } else if constexpr (std::is_same_v<T, Ranked>) {
      return Ranked(INT64_MAX);
    } else {
      return T{};
    }
  }

  size_t k_;
  std::vector<T> heap_;
};

// For values that are all at hand, in linear time. The k-th comes last. k is not 0.
template <class T>
void keep_top_k(std::vector<T>& values, size_t k) {
  if (values.size() < k) return;
  const auto end = values.begin() + static_cast<ptrdiff_t>(k);
  std::nth_element(values.begin(), end - 1, values.end());
  values.erase(end, values.end());
}

}  // namespace pgdisk
