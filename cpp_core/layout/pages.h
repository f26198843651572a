// The host's pages, with locks that end with their scope.
#pragma once

#include <algorithm>
#include <array>
#include <exception>
#include <span>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "types/core_host.h"

namespace pgdisk {

enum class Access : bool { kRead, kWrite };

class Pages {
 public:
  explicit Pages(const CorePages& host) : host_(host) {}

  CoreGuard guard() const { return host_.guard; }
  uint64_t locks_taken() const { return locks_taken_; }

  void yield() const { call(host_.yield); }
  uint32_t block_count() const { return ask(host_.block_count); }
  uint32_t extend() const { return ask(host_.extend); }
  uint32_t find_room() const { return ask(host_.find_room); }
  void note_room(uint32_t block, bool has_room) const { call(host_.note_room, block, has_room); }
  const uint8_t* last_address(uint32_t block) const {
    return host_.last_address(host_.context, block);
  }
  void prefetch(std::span<const uint32_t> blocks, bool* missed) const {
    call(host_.prefetch, blocks.data(), static_cast<int>(blocks.size()), missed);
  }

 private:
  friend class HostLock;
  friend class PageLock;
  friend class PageLocks;

  template <class Callback, class... Arguments>
  void call(Callback callback, Arguments... arguments) const {
    call_host(host_.guard, [&] { callback(host_.context, arguments...); });
  }

  template <class Result, class... Parameters, class... Arguments>
  Result ask(Result (*callback)(void*, Parameters...), Arguments... arguments) const {
    Result result{};
    call_host(host_.guard, [&] { result = callback(host_.context, arguments...); });
    return result;
  }

  // While an exception unwinds, the host must not be called: its abort releases every lock.
  static bool may_unlock() { return std::uncaught_exceptions() == 0; }

  CorePages host_;
  uint64_t locks_taken_ = 0;
};

class PageLock {
 public:
  PageLock() = default;
  PageLock(Pages& pages, uint32_t block, Access access) { acquire(pages, block, access); }
  PageLock(PageLock&& other) noexcept
      : pages_(std::exchange(other.pages_, nullptr)), page_(other.page_), block_(other.block_) {}
  ~PageLock() noexcept(false) {
    if (pages_ != nullptr && Pages::may_unlock()) pages_->call(pages_->host_.unlock, page_.handle);
  }

  const uint8_t* bytes() const { return page_.bytes; }
  uint32_t block() const { return block_; }

 private:
  friend class PageLocks;

  int handle() const { return page_.handle; }
  void acquire(Pages& pages, uint32_t block, Access access) {
    page_ = pages.ask(pages.host_.lock, block, access == Access::kWrite);
    pages_ = &pages;
    block_ = block;
    ++pages.locks_taken_;
  }

  Pages* pages_ = nullptr;
  CorePage page_{};
  uint32_t block_ = CORE_NO_BLOCK;
};

// Exclusive locks on the pages of one atomic change.
//
// Lock order: map pages, then record pages, each kind by ascending block; then the backlog's.
class PageLocks {
 public:
  explicit PageLocks(Pages& pages) : pages_(pages) {}

  const uint8_t* add(uint32_t block) {
    if (position(block) == count_) locks_.at(count_++).acquire(pages_, block, Access::kWrite);
    return (*this)[block];
  }

  void add_both(uint32_t a, uint32_t b) {
    add(std::min(a, b));
    add(std::max(a, b));
  }

  void release_last() { const PageLock released = std::move(locks_.at(--count_)); }

  const uint8_t* operator[](uint32_t block) const { return locks_.at(position(block)).bytes(); }

  // Copies the bytes, for commit() to write. Until then the page reads as before.
  void stage(uint32_t block, size_t offset, std::span<const uint8_t> bytes);
  template <class T>
  void stage_value(uint32_t block, size_t offset, const T& value) {
    stage(block, offset, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }
  void commit();

 private:
  size_t position(uint32_t block) const {
    size_t i = 0;
    while (i < count_ && locks_[i].block() != block) ++i;
    return i;
  }

  Pages& pages_;
  std::array<PageLock, CORE_MAX_CHANGED_PAGES> locks_;
  size_t count_ = 0;
  std::vector<CoreWrite> writes_;
  std::vector<uint8_t> staged_;  // their bytes, end to end
};

// One of the locks that CoreLock describes.
class HostLock {
 public:
  HostLock(Pages& pages, CoreLock lock, CoreKey key, bool may_wait)
      : pages_(pages),
        lock_(lock),
        key_(key),
        is_held_(pages.ask(pages.host_.acquire, lock, key, may_wait)) {}
  HostLock(const HostLock&) = delete;
  ~HostLock() noexcept(false) {
    if (is_held_ && Pages::may_unlock()) pages_.call(pages_.host_.release, lock_, key_);
  }

  bool is_held() const { return is_held_; }

 private:
  Pages& pages_;
  CoreLock lock_;
  CoreKey key_;
  bool is_held_;
};

struct MergeLock : HostLock {
  MergeLock(Pages& pages, bool may_wait) : HostLock(pages, CORE_MERGE_LOCK, 0, may_wait) {}
};

struct WriterLock : HostLock {
  WriterLock(Pages& pages, CoreLock mode) : HostLock(pages, mode, 0, true) {}
};

struct KeyLock : HostLock {
  KeyLock(Pages& pages, CoreKey key) : HostLock(pages, CORE_KEY_LOCK, key, true) {}
};

}  // namespace pgdisk
