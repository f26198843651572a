// An open index: its metapage, codec and records.
#pragma once

#include <memory>

#include "layout/codec.h"
#include "layout/metapage.h"
#include "layout/pages.h"
#include "layout/record_store.h"

namespace pgdisk {

class Index {
 public:
  explicit Index(const CorePages& host);
  Index(const Index&) = delete;

  static uint32_t first_record_block(const Shape& shape) {
    return kMetaBlock + 1 + Codec::block_count(shape);
  }

  // Rereads the metapage. Of the codec, only the centres can change.
  void refresh();

  // For the first insert, under the exclusive writer lock, while no record has a vector.
  void set_centre(const float* point);

  // Format 2 only, under the exclusive writers' lock, after refresh().
  void add_centre(const float* centre);

  Pages& pages() { return pages_; }
  const Pages& pages() const { return pages_; }
  const Metapage& meta() const { return meta_; }
  const Shape& shape() const { return store_->shape(); }
  const Codec& codec() const { return codec_; }
  RecordStore& store() { return *store_; }
  // Null in format 1.
  RowTable* row_table() { return store_->row_table(); }
  // Null without keys.
  Directory* directory() { return store_->directory(); }

  // In an index without keys, the one root is made of the fixed records.
  GraphRoot find_root(CoreKey key);
  // Shows the root of each key, with no page locked.
  void for_each_root(FunctionRef<void(const GraphRoot&)> use);

 private:
  Pages pages_;
  Metapage meta_;
  Codec codec_;
  std::unique_ptr<RecordStore> store_;
};

}  // namespace pgdisk
