// The host's spilling sorter, with batched input and one value of look-ahead.
#pragma once

#include <cstdint>
#include <vector>

#include "base/failure.h"

namespace pgdisk {

class HostSorter {
 public:
  HostSorter(const CoreScanHost& host, CoreGuard guard) : host_(host), guard_(guard) {}

  void begin() {
    keys_.clear();
    values_.clear();
    call_host(guard_, [&] { host_.sort_begin(host_.context); });
  }

  void put(int64_t key, uint64_t value) {
    keys_.push_back(key);
    values_.push_back(value);
    if (keys_.size() == kBatch) flush();
  }

  void finish() {
    flush();
    call_host(guard_, [&] { host_.sort_finish(host_.context); });
    advance();
  }

  bool empty() const { return !has_next_; }
  int64_t key() const { return key_; }
  uint64_t value() const { return value_; }
  void advance() {
    call_host(guard_, [&] { has_next_ = host_.sort_next(host_.context, &key_, &value_); });
  }

 private:
  static constexpr size_t kBatch = 256;

  void flush() {
    const auto count = static_cast<int>(keys_.size());
    call_host(guard_, [&] { host_.sort_put(host_.context, keys_.data(), values_.data(), count); });
    keys_.clear();
    values_.clear();
  }

  CoreScanHost host_;
  CoreGuard guard_;
  std::vector<int64_t> keys_;
  std::vector<uint64_t> values_;
  bool has_next_ = false;
  int64_t key_ = 0;
  uint64_t value_ = 0;
};

}  // namespace pgdisk
