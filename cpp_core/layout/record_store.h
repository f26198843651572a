// Records by id. Where they lie is the business of the two subclasses alone.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "layout/geometry.h"
#include "layout/pages.h"
#include "layout/record.h"

namespace pgdisk {

// Hold one at a time, briefly.
struct LockedRecord {
  PageLock page;
  Record record;

  const Record* operator->() const { return &record; }
};

class RecordStore {
 public:
  // Gets a private copy of a record, whose page is locked. True if it is to be written back.
  using Edit = FunctionRef<bool(MutableRecord)>;
  // The same, given the id of the record about to be created. False calls the creation off.
  using Link = FunctionRef<bool(MutableRecord, Id)>;

  RecordStore(Pages& pages, const Shape& shape, uint32_t first_block, uint32_t known_blocks);
  RecordStore(const RecordStore&) = delete;
  virtual ~RecordStore() = default;

  Pages& pages() const { return pages_; }
  const Shape& shape() const { return shape_; }
  const Geometry& geometry() const { return geometry_; }

  // Asks the host.
  Id id_limit();
  // Every id taken from a record passes here before it is used.
  void check_reference(Id id, Id from) {
    if (id >= known_limit_ && id >= id_limit()) fail(from, "refers to a record past the end");
  }
  [[noreturn]] void fail(Id id, const std::string& what);

  // The record may be of any kind, or free: slots are reused under a reader's feet.
  virtual LockedRecord read(Id id) = 0;
  virtual uint32_t block_of(Id id) = 0;

  // At most CORE_MAX_BEAM_WIDTH ids. Starts reading their pages, and says which were missing.
  void prefetch(std::span<const Id> ids, bool* missed);
  // The same for any number, up to that width from the first.
  void prefetch(std::span<const Id> ids);
  // Draws the record into the CPU's cache, if that needs no lock.
  virtual void touch(Id /*id*/) {}
  // Shows the other live nodes on the record's page, if they can be trusted without a look-up.
  virtual void for_each_mate(const LockedRecord& /*locked*/, FunctionRef<void(Record)> /*use*/) {}

  // Copies up to slots_per_page() records, from a multiple of that number on.
  virtual void copy_run(Id first, size_t count, uint8_t* records) = 0;

  // `ids` ascend. Records that are free are passed over. Each page's changes are atomic.
  virtual void edit(std::span<const Id> ids, Edit change) = 0;
  bool edit(Id id, Edit change);
  // Like edit, for the records around the one just created. They may move, to share its page.
  virtual void edit_neighbors(std::span<const Id> ids, Edit change) { edit(ids, change); }

  // Gives `image` a new id, stores it and changes `anchor`, atomically. Prefers the pages of
  // `near`. Returns the id, or kNoId if `link` declined.
  virtual Id create(MutableRecord image, std::span<const Id> near, Id anchor, Link link) = 0;

  // Advertises a free id to later inserts.
  virtual void note_free(Id id) = 0;

 protected:
  // Checks all that readers rely on to stay within the slot.
  Record checked(const uint8_t* page, Slot slot, Id id) const;
  uint32_t extend();
  // False if the block is not worth trying, which the host is then told.
  bool is_plausible_hint(uint32_t block);
  void note_room_once(uint32_t block);
  void stage(PageLocks& locks, Record record, Slot slot) const;
  RecordBuffer& scratch() { return scratch_; }
  uint32_t known_blocks() const { return known_blocks_; }
  bool block_exists(uint32_t block);

 private:
  Pages& pages_;
  Shape shape_;
  Geometry geometry_;
  uint32_t known_blocks_;
  Id known_limit_;
  uint32_t last_noted_ = CORE_NO_BLOCK;
  RecordBuffer scratch_;
};

std::unique_ptr<RecordStore> make_in_place_store(Pages& pages, const Shape& shape,
                                                 uint32_t first_block, uint32_t known_blocks);
std::unique_ptr<RecordStore> make_combining_store(Pages& pages, const Shape& shape,
                                                  uint32_t first_block, uint32_t known_blocks);

// Visits every id that existed when it began, a page's worth at a time, with nothing locked.
class Sweep {
 public:
  explicit Sweep(RecordStore& store);

  bool next();
  size_t size() const { return size_; }
  Id id(size_t i) const { return first_ + i; }
  Record operator[](size_t i) const {
    return {&records_[i * store_.shape().slot_bytes], store_.shape()};
  }

  template <class Use>
  void for_each(Use use) {
    while (next()) {
      for (size_t i = 0; i < size(); ++i) {
        if ((*this)[i].kind() != Kind::kFree) use((*this)[i]);
      }
    }
  }

 private:
  void read_ahead();

  RecordStore& store_;
  Id limit_;
  Id first_ = 0;
  size_t size_ = 0;
  Id prefetched_ = 0;
  std::vector<uint8_t> records_;
};

}  // namespace pgdisk
