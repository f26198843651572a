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

  // Rereads the metapage. The shape stays, but the codec changes once if it had no centre.
  void refresh();

  // For the first insert, under the exclusive writer lock, while no record has a vector.
  void set_centre(const float* point);

  Pages& pages() { return pages_; }
  const Pages& pages() const { return pages_; }
  const Metapage& meta() const { return meta_; }
  const Shape& shape() const { return store_->shape(); }
  const Codec& codec() const { return *codec_; }
  RecordStore& store() { return *store_; }

 private:
  Pages pages_;
  Metapage meta_;
  std::shared_ptr<const Codec> codec_;
  std::unique_ptr<RecordStore> store_;
};

}  // namespace pgdisk
