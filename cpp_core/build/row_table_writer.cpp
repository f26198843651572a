#include "build/row_table_writer.h"

#include "layout/row_table.h"

namespace pgdisk {
namespace {

constexpr size_t kMostBuckets = 32;
// Sorting cannot be interrupted, and is fastest within the CPU's cache.
constexpr size_t kMostSortedBytes = size_t{4} << 20;

}  // namespace

RowTableWriter::RowTableWriter(BuildContext& build, const Geometry& geometry, uint32_t first_block,
                               RowRange rows, size_t code_bytes)
    : build_(build),
      geometry_(geometry),
      code_bytes_(code_bytes),
      entry_bytes_(sizeof(RowKey) + code_bytes_),
      most_sorted_(std::min(kMostSortedBytes, build.working_memory() / 2) / entry_bytes_),
      rows_(rows),
      entry_(entry_bytes_),
      closed_pages_(build.spools),
      root_(geometry_.usable_block(first_block)),
      last_block_(root_) {
  if (rows.count > 0) open_buckets(rows);
}

uint32_t RowTableWriter::estimate_leaves(uint64_t records) const {
  const uint64_t bytes =
      rows_.count * sizeof(RowKey) + std::min(rows_.count, records) * code_bytes_;
  return 1 + bytes / (RowTable::kSettledBytes - entry_bytes_ / 2);
}

void RowTableWriter::add_rows(Record record) {
  bool is_encoded = false;
  for (size_t position = 0, end = record.row_capacity(); position < end; ++position) {
    if (record.row(position) == 0) continue;
    const bool is_coded = has_code(record, position);
    if (is_coded && !std::exchange(is_encoded, true)) {
      build_.codec.encode_row(record, scratch_, &entry_[sizeof(RowKey)]);
    }
    const Kind kind = is_coded ? Kind::kNode : record.kind();
    store_unaligned(RowKey(record.row(position), static_cast<uint16_t>(kind), record.id()),
                    entry_.data());
    route(entry_.data());
  }
}

// A distribution sort, by equal ranges of rows. A bucket that gets too many is divided again.
void RowTableWriter::open_buckets(RowRange rows) {
  open_.resize(std::min<uint64_t>(kMostBuckets, divide_up(2 * rows.count, most_sorted_)));
  for (Bucket& bucket : open_) bucket.entries = std::make_unique<Spool>(build_.spools);
  open_low_ = rows.low;
  open_span_ = (rows.high - rows.low) / open_.size() + 1;
}

void RowTableWriter::route(const uint8_t* entry) {
  const auto key = load_unaligned<RowKey>(entry);
  Bucket& bucket = open_.at((key.row() - open_low_) / open_span_);
  bucket.rows.add(key.row());
  bucket.entries->append(entry, size_of(key));
}

size_t RowTableWriter::size_of(RowKey key) const {
  return static_cast<Kind>(key.tag()) == Kind::kNode ? entry_bytes_ : sizeof key;
}

void RowTableWriter::close_buckets() {
  for (; !open_.empty(); open_.pop_back()) {
    open_.back().entries->rest();
    waiting_.push_back(std::move(open_.back()));
  }
}

void RowTableWriter::distribute(const Bucket& bucket) {
  open_buckets(bucket.rows);
  std::vector<uint8_t> bytes;
  for (uint64_t done = 0, total = bucket.entries->size(); done < total; build_.yield()) {
    bytes.resize(std::min<uint64_t>(4 * Spool::kChunkBytes, total - done));
    bucket.entries->read(done, bytes.data(), bytes.size());
    size_t at = 0;
    while (at + sizeof(RowKey) <= bytes.size()) {
      const size_t size = size_of(load_unaligned<RowKey>(&bytes[at]));
      if (at + size > bytes.size()) break;
      route(&bytes[at]);
      at += size;
    }
    done += at;
  }
  close_buckets();
}

void RowTableWriter::pack(const Bucket& bucket) {
  std::vector<uint8_t> bytes(bucket.entries->size());
  bucket.entries->read(0, bytes.data(), bytes.size());
  std::vector<std::pair<CoreRow, size_t>> order;
  order.reserve(bucket.rows.count);
  for (size_t at = 0; at < bytes.size();) {
    const auto key = load_unaligned<RowKey>(&bytes[at]);
    order.emplace_back(key.row(), at);
    at += size_of(key);
  }
  std::ranges::sort(order, {}, &std::pair<CoreRow, size_t>::first);

  for (const auto& [row, at] : order) {
    const auto key = load_unaligned<RowKey>(&bytes[at]);
    const uint8_t* code = size_of(key) > sizeof key ? &bytes[at + sizeof key] : nullptr;
    page_with_room(0, row, size_of(key))
        .append({row, key.target, static_cast<Kind>(key.tag()), code});
  }
}

RowPageBuffer& RowTableWriter::page_with_room(size_t level, CoreRow row, size_t bytes) {
  if (level == levels_.size()) {
    levels_.push_back({0, std::make_unique<RowPageBuffer>(code_bytes_)});
    levels_.back().page->reset(level, kEndOfRows);
  }
  if (levels_[level].page->used_bytes() + bytes > RowTable::kSettledBytes) close_page(level, row);
  return *levels_[level].page;
}

// The next page of its level begins at `high`.
void RowTableWriter::close_page(size_t level, CoreRow high) {
  RowPageBuffer& page = *levels_[level].page;
  page.header().high = high;
  closed_pages_.append(page.bytes(), CORE_PAGE_BYTES);
  page.reset(level, kEndOfRows);
  last_block_ = geometry_.usable_block(last_block_ + 1);

  const RowKey key(std::exchange(levels_[level].low, high), 0, last_block_);
  RowPageBuffer& parent = page_with_room(level + 1, key.row(), sizeof key);
  parent.insert_key(parent.size(), key);
}

uint32_t RowTableWriter::close() {
  page_with_room(0, 0, 0);
  for (close_buckets(); !waiting_.empty(); build_.yield()) {
    const Bucket bucket = std::move(waiting_.back());
    waiting_.pop_back();
    const bool fits = bucket.rows.count <= most_sorted_ || bucket.rows.low == bucket.rows.high;
    fits ? pack(bucket) : distribute(bucket);
    bucket.entries->discard();
  }
  for (size_t level = 0; level + 1 < levels_.size(); ++level) close_page(level, kEndOfRows);
  return last_block_ + 1;
}

void RowTableWriter::write(FunctionRef<uint8_t*(uint32_t)> page_at) {
  uint32_t block = root_;
  std::memcpy(page_at(block), levels_.back().page->bytes(), CORE_PAGE_BYTES);
  for (uint64_t at = 0; at < closed_pages_.size(); at += CORE_PAGE_BYTES) {
    block = geometry_.usable_block(block + 1);
    closed_pages_.read(at, page_at(block), CORE_PAGE_BYTES);
  }
  closed_pages_.discard();
}

}  // namespace pgdisk
