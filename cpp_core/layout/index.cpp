#include "layout/index.h"

namespace pgdisk {

Index::Index(const CorePages& host)
    : pages_(host), meta_(Metapage::read(pages_)), codec_(Codec::load(pages_, meta_)) {
  const auto make = meta_.shape.update_combining != 0 ? make_combining_store : make_in_place_store;
  store_ = make(pages_, meta_, codec_, first_record_block(meta_.shape));
}

void Index::refresh() {
  const uint64_t old_hash = meta_.codec_hash;
  meta_ = Metapage::read(pages_);
  if (meta_.shape != shape() || meta_.row_code_bits != codec_.row_code().bits) {
    throw Damage(kMetaBlock, "changed record sizes");
  }
  if (meta_.codec_hash != old_hash) codec_.load_centres(pages_, meta_);
}

GraphRoot Index::find_root(CoreKey key) {
  if (directory() == nullptr) {
    GraphRoot root(0);
    for (const Placement placement : {Placement::kExtreme, Placement::kZero, Placement::kNull}) {
      root[link_to(list_for(placement).kind)] = list_for(placement).id;
    }
    root[Part::kHub] = kRootHub;
    root[Part::kLongestHub] = kLongestHub;
    root[Part::kNodes] = meta_.live_records;
    return root;
  }
  // A link may name a record that was never written, on a page that a crash has lost.
  GraphRoot root = directory()->find(key);
  for (const Part link : kLinkParts) {
    if (root.has(link) && !store_->is_in_file(root[link])) root[link] = kNoId;
  }
  for (const Part hub : {Part::kHub, Part::kLongestHub}) {
    if (root.has(hub) && !store_->is_in_file(root[hub])) {
      throw Damage(meta_.directory_root, "a hub past the end, in the directory that begins");
    }
  }
  return root;
}

void Index::for_each_root(FunctionRef<void(const GraphRoot&)> use) {
  if (directory() == nullptr) return use(find_root(0));
  for (auto key = directory()->next_key(0); key; key = directory()->next_key(*key + 1)) {
    pages_.yield();
    use(find_root(*key));
  }
}

// Readers ignore the stored centre until the metapage, written last, says that there is one.
void Index::set_centre(const float* point) {
  Codec codec = codec_;
  codec.set_centre(point);
  codec.for_each_page([&](uint32_t block, std::span<const uint8_t> body) {
    PageLocks locks(pages_);
    locks.add(block);
    locks.stage(block, kPageBodyOffset, body);
    locks.commit();
  });
  Metapage::edit(pages_, [&](Metapage& meta) {
    meta.has_centre = 1;
    meta.codec_hash = codec.hash(meta);
  });
  refresh();
}

// The metapage comes last again. A failure before that leaves a page or three unused.
void Index::add_centre(const float* centre) {
  Codec codec = codec_;
  codec.add_centre(centre);
  uint32_t block = meta_.last_centre_block;
  for (size_t page = 0; page < codec.pages_per_centre(); ++page) {
    const std::vector<uint8_t> body = codec.centre_page(codec.centres().size(), page, block);
    block = store_->supply().set_apart(PageKind::kCentre);
    PageLocks locks(pages_);
    locks.add(block);
    locks.stage(block, kPageBodyOffset, body);
    locks.commit();
  }
  Metapage::edit(pages_, [&](Metapage& meta) {
    meta.later_centres = codec.centres().size() - 1;
    meta.last_centre_block = block;
    meta.codec_hash = codec.hash(meta);
  });
  refresh();
}

}  // namespace pgdisk
