#include "build/page_writer.h"

#include "layout/index.h"

namespace pgdisk {
namespace {

constexpr size_t kBufferedPages = 16;

}  // namespace

PageWriter::PageWriter(BuildContext& build, Metapage meta, uint64_t records, RowRange rows,
                       const Spool& directory)
    : build_(build),
      geometry_(build.shape(), Index::first_record_block(build.shape())),
      records_(records) {
  if (records > geometry_.id_limit(geometry_.max_blocks())) {
    throw LimitExceeded("no more records fit in the index");
  }
  meta.known_blocks = geometry_.block_of(geometry_.home_slot(records - 1)) + 1;
  meta.version = Metapage::version_for(build.options);
  if (meta.has_row_table()) {
    meta.later_centres = build.codec.centres().size() - 1;
    uint32_t next_block = meta.known_blocks;
    while (centre_blocks_.size() < meta.later_centres * build.codec.pages_per_centre()) {
      meta.last_centre_block = centre_blocks_.emplace_back(geometry_.usable_block(next_block));
      next_block = meta.last_centre_block + 1;
    }
    if (meta.shape.has_keys()) {
      const RowRange places{directory.size() / sizeof(RowKey), 0, kEndOfRows - 1};
      directory_.emplace(build, geometry_, next_block, places, 0);
      SpoolReader<RowKey>(directory).for_each([&](RowKey entry) { directory_->add(entry); });
      meta.directory_root = directory_->root();
      next_block = directory_->close();
    }
    row_table_.emplace(build, geometry_, next_block, rows, build.codec.row_code().bytes());
    meta.row_root = row_table_->root();
    meta.row_leaves = row_table_->estimate_leaves(records);
    meta.row_code_bits = build.codec.row_code().bits;
  }
  meta.codec_hash = build.codec.hash(meta);
  store_unaligned(meta, page(kMetaBlock) + kPageBodyOffset);
  build.codec.for_each_page([&](uint32_t block, std::span<const uint8_t> body) {
    std::ranges::copy(body, page(block) + kPageBodyOffset);
  });
}

void PageWriter::add(Record record) {
  const Id id = record.id();
  if (geometry_.has_map() && id % Geometry::kIdsPerMap == 0) {
    uint8_t* map = page(geometry_.map_block(id));
    for (Id mapped = id; mapped < records_ && mapped - id < Geometry::kIdsPerMap; ++mapped) {
      store_unaligned(Geometry::entry_for(geometry_.home_slot(mapped)),
                      map + Geometry::map_offset(mapped));
    }
  }
  const Slot slot = geometry_.home_slot(id);
  std::memcpy(page(geometry_.block_of(slot)) + geometry_.offset_of(slot), record.bytes(),
              build_.shape().slot_bytes);
  if (row_table_) row_table_->add_rows(record);
}

void PageWriter::finish() {
  const size_t pages_each = build_.codec.pages_per_centre();
  for (size_t i = 0; i < centre_blocks_.size(); ++i) {
    uint8_t* bytes = page(centre_blocks_[i]);
    store_unaligned(PageKind::kCentre, bytes + kPageKindOffset);
    const uint32_t previous = i == 0 ? 0 : centre_blocks_[i - 1];
    std::ranges::copy(build_.codec.centre_page(2 + i / pages_each, i % pages_each, previous),
                      bytes + kPageBodyOffset);
  }
  const auto page_at = [&](uint32_t block) { return page(block); };
  if (directory_) directory_->write(page_at);
  if (row_table_) {
    row_table_->close();
    row_table_->write(page_at);
  }
  flush();
}

// Blocks must not go down. Those passed over stay empty.
uint8_t* PageWriter::page(uint32_t block) {
  const size_t buffered = buffer_.size() / CORE_PAGE_BYTES;
  if (block >= first_buffered_ + buffered) {
    if (buffered >= kBufferedPages) flush();
    buffer_.resize(size_t{block - first_buffered_ + 1} * CORE_PAGE_BYTES);
  }
  return &buffer_[size_t{block - first_buffered_} * CORE_PAGE_BYTES];
}

void PageWriter::flush() {
  const CoreBuildHost& host = build_.host;
  const auto count = static_cast<int>(buffer_.size() / CORE_PAGE_BYTES);
  call_host(host.guard, [&] { host.append_pages(host.context, buffer_.data(), count); });
  first_buffered_ += count;
  buffer_.clear();
  build_.yield();
}

}  // namespace pgdisk
