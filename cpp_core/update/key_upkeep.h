// Brings one key's entries in the directory, and its hubs, up to date with its records.
#pragma once

#include <vector>

#include "layout/index.h"
#include "update/dead_set.h"

namespace pgdisk {

// Stores `image` as the first record that the link leads to, where none lives. Needs the key's lock
// and the shared writers' lock.
Id start_link(Index& index, MutableRecord image, Part link);

// Moves the key's links past dead records, and chooses its entry points afresh if it is large
// enough for any. VACUUM passes its dead set, which gets the hubs of a key that no longer is. An
// insert passes none, and holds the shared writers' lock or the merge lock.
void refresh_key(Index& index, CoreKey key, DeadSet* dead);

// The keys that have dead records, and perhaps some others, in a fixed amount of memory.
class KeySet {
 public:
  void add(CoreKey key) { bits_[key % kBits] = true; }
  bool may_contain(CoreKey key) const { return bits_[key % kBits]; }

 private:
  static constexpr size_t kBits = (size_t{1} << 20) - 3;  // a prime

  std::vector<bool> bits_ = std::vector<bool>(kBits);
};

}  // namespace pgdisk
