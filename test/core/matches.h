// What recall counts.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

namespace pgdisk::test {

// How many of the true rows, or of their sort keys, were found. By key, it does not matter which of
// several equally near rows was returned.
template <class T>
size_t count_matches(std::vector<T> truth, std::vector<T> found) {
  std::ranges::sort(truth);
  std::ranges::sort(found);
  std::vector<T> both;
  std::ranges::set_intersection(truth, found, std::back_inserter(both));
  return both.size();
}

}  // namespace pgdisk::test
