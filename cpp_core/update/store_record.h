// Stores a record that is either new, or takes the place of an unlinked one.
#pragma once

#include "layout/record_store.h"

namespace pgdisk {

// As RecordStore::create, except that an image which has an id keeps it. It then also returns kNoId
// if that record has been linked or has died meanwhile.
inline Id store_record(RecordStore& store, MutableRecord image, std::span<const Id> near, Id anchor,
                       RecordStore::Link link) {
  const Id id = image.id();
  if (id == kNoId) return store.create(image, near, anchor, link);
  if (anchor == kNoId && !link(image, id)) return kNoId;
  const Record linked = image;
  const auto change = [&](MutableRecord record) { return link(record, id); };
  return store.batch_writes()->replace({&linked, 1}, anchor, change) ? id : kNoId;
}

}  // namespace pgdisk
