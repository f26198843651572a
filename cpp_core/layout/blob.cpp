#include "layout/blob.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace pgdisk {
namespace {

constexpr size_t kDataOffset = kPageBodyOffset + sizeof(BlobHeader);

size_t offset_of_block(size_t page) { return kDataOffset + page * sizeof(uint32_t); }

BlobHeader checked_header(const uint8_t* page, uint32_t block, PageKind kind) {
  const auto header = load_unaligned<BlobHeader>(page + kPageBodyOffset);
  if (kind_of(page) != kind || header.pages_in_use > header.pages_owned ||
      header.pages_owned > Blob::kMostPages) {
    throw Damage(block, "an invalid page of what the index has learned");
  }
  return header;
}

uint32_t ensure_root(Index& index, uint32_t Metapage::* root) {
  index.refresh();
  if (index.meta().*root != 0) return index.meta().*root;
  const uint32_t block = index.store().supply().set_apart(PageKind::kBlobRoot);
  Metapage::edit(index.pages(), [&](Metapage& meta) {
    if (meta.*root == 0) meta.*root = block;
  });
  index.refresh();
  if (index.meta().*root != block) index.store().supply().give_back(block);
  return index.meta().*root;
}

}  // namespace

Blob::Blob(Pages& pages, uint32_t root) : pages_(pages) {
  if (root == 0) return;
  const PageLock lock(pages, root, Access::kRead);
  const BlobHeader header = checked_header(lock.bytes(), root, PageKind::kBlobRoot);
  version_ = header.version;
  blocks_.resize(header.pages_in_use);
  std::copy_n(lock.bytes() + kDataOffset, blocks_.size() * sizeof(uint32_t),
              reinterpret_cast<uint8_t*>(blocks_.data()));
  if (!blocks_.empty() && std::ranges::max(blocks_) >= pages.block_count()) {
    throw Damage(root, "a page past the end, among those that the index has learned");
  }
}

bool Blob::read_page(size_t page, FunctionRef<void(const uint8_t*)> use) const {
  if (page >= blocks_.size()) return false;
  const PageLock lock(pages_, blocks_[page], Access::kRead);
  if (checked_header(lock.bytes(), lock.block(), PageKind::kBlob).version != version_) return false;
  use(lock.bytes() + kDataOffset);
  return true;
}

bool Blob::read(size_t offset, size_t bytes, void* out) const {
  for (size_t done = 0; done < bytes;) {
    const size_t within = (offset + done) % kBytesPerPage;
    const size_t part = std::min(bytes - done, kBytesPerPage - within);
    const auto copy = [&](const uint8_t* page) {
      std::memcpy(static_cast<uint8_t*>(out) + done, page + within, part);
    };
    if (!read_page((offset + done) / kBytesPerPage, copy)) return false;
    done += part;
  }
  return true;
}

void Blob::prefetch(size_t first) const {
  if (first >= blocks_.size()) return;
  std::array<bool, CORE_MAX_BEAM_WIDTH> missed;
  pages_.prefetch({&blocks_[first], std::min(blocks_.size() - first, missed.size())},
                  missed.data());
}

void Blob::check_pages() const {
  for (size_t page = 0; read_page(page, [](const uint8_t*) {}); ++page) pages_.yield();
}

BlobWriter::BlobWriter(Index& index, uint32_t Metapage::* root)
    : index_(index), root_(ensure_root(index, root)) {
  PageLocks locks(index.pages());
  BlobHeader header = checked_header(locks.add(root_), root_, PageKind::kBlobRoot);
  version_ = ++header.version;
  header.pages_in_use = 0;
  locks.stage_value(root_, kPageBodyOffset, header);
  locks.commit();
}

void BlobWriter::append(const void* data, size_t bytes) {
  for (const auto* next = static_cast<const uint8_t*>(data); bytes > 0;) {
    const size_t part = std::min(bytes, Blob::kBytesPerPage - page_.size());
    page_.append_range(std::span(next, part));
    if (page_.size() == Blob::kBytesPerPage) end_page();
    next += part;
    bytes -= part;
  }
}

// Gives the block for the next page, which the root then lists.
uint32_t BlobWriter::take_block() {
  if (pages_written_ == Blob::kMostPages) throw std::logic_error("a blob is too long");
  for (;;) {
    {
      const PageLock root(index_.pages(), root_, Access::kRead);
      if (pages_written_ < checked_header(root.bytes(), root_, PageKind::kBlobRoot).pages_owned) {
        return load_unaligned<uint32_t>(root.bytes() + offset_of_block(pages_written_));
      }
    }
    const uint32_t block = index_.store().supply().set_apart(PageKind::kBlob);
    {
      PageLocks locks(index_.pages());
      BlobHeader header = checked_header(locks.add(root_), root_, PageKind::kBlobRoot);
      if (header.pages_owned < Blob::kMostPages) {
        locks.stage_value(root_, offset_of_block(header.pages_owned++), block);
        locks.stage_value(root_, kPageBodyOffset, header);
        locks.commit();
        continue;
      }
    }
    index_.store().supply().give_back(block);
  }
}

// The root is locked before any other page.
void BlobWriter::end_page() {
  if (page_.empty()) return;
  index_.pages().yield();
  const uint32_t block = take_block();
  PageLocks locks(index_.pages());
  if (checked_header(locks.add(root_), root_, PageKind::kBlobRoot).version == version_) {
    checked_header(locks.add(block), block, PageKind::kBlob);
    locks.stage_value(block, kPageBodyOffset, BlobHeader{version_, 0, 0});
    locks.stage(block, kDataOffset, page_);
    locks.commit();
  }
  page_.clear();
  ++pages_written_;
}

void BlobWriter::finish() {
  end_page();
  PageLocks locks(index_.pages());
  BlobHeader header = checked_header(locks.add(root_), root_, PageKind::kBlobRoot);
  if (header.version != version_) return;
  header.pages_in_use = pages_written_;
  locks.stage_value(root_, kPageBodyOffset, header);
  locks.commit();
}

}  // namespace pgdisk
