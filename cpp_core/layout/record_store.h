// Records by id. Where they lie is the business of the two subclasses alone.
//
// create(), create_many() and add_row() keep the row table complete. Whoever fills a reserved
// record must write its entry first.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "layout/directory.h"
#include "layout/geometry.h"
#include "layout/pages.h"
#include "layout/record.h"
#include "layout/row_table.h"
#include "layout/vacant_regions.h"

namespace pgdisk {

// Hold one at a time, briefly.
struct LockedRecord {
  PageLock page;
  Record record;

  const Record* operator->() const { return &record; }
};

// Whether `stored` is still the unlinked record that `image` was made from.
inline bool is_unlinked_form_of(Record image, Record stored) {
  return stored.is_unlinked() && stored.row(0) == image.row(0) && stored.has_same_vector(image);
}

// Writes of several records at once, which only a store that never moves them can make.
class BatchWrites {
 public:
  // May lock and change further pages, for so many records. False calls the write off.
  using Also = FunctionRef<bool(PageLocks&, size_t count)>;

  // Gives the first of `images` new ids on one page, as many as it has room for, and stores them.
  // Returns their number, or 0 if `also` declined. Call it under the writers' lock.
  virtual size_t create_many(std::span<const MutableRecord> images, Also also) = 0;

  // Puts `images` in the place of unlinked or reserved records on one page, and changes `anchor`
  // unless that is kNoId, atomically. False if one of those records has changed, or `link`
  // declined.
  virtual bool replace(std::span<const Record> images, Id anchor,
                       FunctionRef<bool(MutableRecord)> link) = 0;

 protected:
  ~BatchWrites() = default;
};

class RecordStore {
 public:
  // Gets a private copy of a record, whose page is locked. True if it is to be written back.
  using Edit = FunctionRef<bool(MutableRecord)>;
  // The same, given the id of the record about to be created. False calls the creation off.
  using Link = FunctionRef<bool(MutableRecord, Id)>;

  // It gives the codec any later centre that it finds a record to need.
  RecordStore(Pages& pages, const Metapage& meta, Codec& codec, uint32_t first_block);
  RecordStore(const RecordStore&) = delete;
  virtual ~RecordStore() = default;

  Pages& pages() const { return pages_; }
  const Shape& shape() const { return shape_; }
  const Geometry& geometry() const { return geometry_; }
  const PageSupply& supply() const { return supply_; }
  RowTable* row_table() { return row_table_ ? &*row_table_ : nullptr; }
  Directory* directory() { return directory_ ? &*directory_ : nullptr; }

  VacantRegions vacant_regions() const {
    return row_table_ ? VacantRegions(pages_) : VacantRegions();
  }

  // Asks the host.
  Id id_limit();
  // An entry of the row table may name a record that was never written, past the end of the file.
  bool is_in_file(Id id) { return id < known_limit_ || id < id_limit(); }
  // Every id taken from a record passes here before it is used.
  void check_reference(Id id, Id from) {
    if (id >= trusted_limit_ && !is_in_file(id)) fail(from, "refers to a record past the end");
  }
  [[noreturn]] void fail(Id id, const std::string& what);

  // Checks all that readers rely on in an entry of the row table, from the leaf in this block.
  void check_entry(const RowEntry& entry, uint32_t block) {
    const bool is_sound = entry.code != nullptr
                              ? learn_centre(entry.code[offsetof(RowCodeHeader, centre)])
                              : entry.kind >= Kind::kNode && entry.kind <= Kind::kNullList;
    if (!is_sound) throw Damage(block, "an invalid entry in the row table");
  }

  // The record may be of any kind, or free: slots are reused under a reader's feet. The ids of a
  // page that is set apart read as free.
  virtual LockedRecord read(Id id) = 0;
  virtual uint32_t block_of(Id id) = 0;

  // At most CORE_MAX_BEAM_WIDTH ids. Starts reading their pages, and says which were missing.
  void prefetch(std::span<const Id> ids, bool* missed);
  // The same for any number, up to that width from the first.
  void prefetch(std::span<const Id> ids);
  // Draws the record into the CPU's cache, if that needs no lock.
  void touch(Id id) { touch_bytes(id, shape_.record_bytes()); }
  void touch_vector(Id id) { touch_bytes(id, shape_.edges_offset()); }
  // Shows the other live nodes on the record's page, if they can be trusted without a look-up.
  virtual void for_each_mate(const LockedRecord& /*locked*/, FunctionRef<void(Record)> /*use*/) {}

  // Copies up to slots_per_page() records, from a multiple of that number on. False if their page
  // is set apart.
  virtual bool copy_run(Id first, size_t count, uint8_t* records) = 0;

  // `ids` ascend. Records that are free are passed over. Each page's changes are atomic.
  virtual void edit(std::span<const Id> ids, Edit change) = 0;
  bool edit(Id id, Edit change);
  // Like edit, for any number of records on any pages, which it reads ahead.
  void edit_many(std::span<const Id> ids, Edit change);
  // Like edit, for the records around the one just created. They may move, to share its page.
  virtual void edit_neighbors(std::span<const Id> ids, Edit change) { edit(ids, change); }

  // Gives `image` a new id, stores it and changes `anchor`, atomically. Prefers the pages of
  // `near`. Returns the id, or kNoId if `link` declined. If `anchor` is kNoId, `link` gets the
  // image instead, with no page locked, before each attempt to store it.
  virtual Id create(MutableRecord image, std::span<const Id> near, Id anchor, Link link) = 0;

  // Null in format 1 and under update combining, where every row is inserted by itself.
  virtual BatchWrites* batch_writes() { return nullptr; }

  // False if the record has no room, or takes no rows. Call it under the writers' lock.
  bool add_row(Id id, CoreRow row);

  // Advertises a free id to later inserts.
  virtual void note_free(Id id) = 0;

 protected:
  // Checks all that readers rely on to stay within the slot.
  Record checked(const uint8_t* page, Slot slot, Id id);
  virtual void touch_bytes(Id /*id*/, size_t /*count*/) {}
  Record blank() { return blank_.record(); }
  // To be called, with no page locked, before `images` are stored under these ids of one page.
  void announce(std::span<const MutableRecord> images, std::span<const Id> ids);
  void announce(MutableRecord image, Id id) { announce({&image, 1}, {&id, 1}); }
  // Locks a page for a new record, and another. False if the first has been set apart meanwhile.
  static bool lock_target(PageLocks& locks, uint32_t target, uint32_t other);
  uint32_t extend();
  // False if the block is not worth trying, which the host is then told.
  bool is_plausible_hint(uint32_t block);
  void note_room_once(uint32_t block);
  void stage(PageLocks& locks, Record record, Slot slot) const;
  RecordBuffer& scratch() { return scratch_; }
  uint32_t known_blocks() const { return known_blocks_; }
  bool block_exists(uint32_t block);

 private:
  // False if there is no such centre.
  bool learn_centre(size_t number) {
    return number - 1 < codec_.centres().size() || reload(number);
  }
  bool reload(size_t centre);

  Pages& pages_;
  Codec& codec_;
  Shape shape_;
  Geometry geometry_;
  PageSupply supply_;
  std::optional<RowTable> row_table_;
  std::optional<Directory> directory_;
  // What the host last said. The metapage may count blank pages that a failover has lost, which is
  // good enough only for ids that records refer to.
  uint32_t known_blocks_ = 0;
  Id known_limit_ = 0;
  Id trusted_limit_;
  uint32_t last_noted_ = CORE_NO_BLOCK;
  RecordBuffer scratch_;
  RecordBuffer blank_;
};

std::unique_ptr<RecordStore> make_in_place_store(Pages& pages, const Metapage& meta, Codec& codec,
                                                 uint32_t first_block);
std::unique_ptr<RecordStore> make_combining_store(Pages& pages, const Metapage& meta, Codec& codec,
                                                  uint32_t first_block);

// Visits every record that existed when it began, a page's worth of ids at a time, with nothing
// locked. It passes over pages that are set apart, and over `vacant`.
class Sweep {
 public:
  Sweep(RecordStore& store, VacantRegions vacant);
  explicit Sweep(RecordStore& store) : Sweep(store, store.vacant_regions()) {}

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
  VacantRegions vacant_;
  Id limit_;
  Id first_ = 0;
  size_t size_ = 0;
  Id prefetched_ = 0;
  std::vector<uint8_t> records_;
};

}  // namespace pgdisk
