#include "build/entry_sorter.h"

namespace pgdisk {
namespace {

constexpr size_t kMostBuckets = 32;
// Sorting cannot be interrupted, and is fastest within the CPU's cache.
constexpr size_t kMostSortedBytes = size_t{4} << 20;

}  // namespace

EntrySorter::EntrySorter(BuildContext& build, RowRange rows, size_t code_bytes)
    : build_(build),
      entry_bytes_(sizeof(RowKey) + code_bytes),
      most_sorted_(std::min(kMostSortedBytes, build.working_memory() / 2) / entry_bytes_),
      entry_(entry_bytes_) {
  if (rows.count > 0) open_buckets(rows);
}

void EntrySorter::add_rows(Record record) {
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
void EntrySorter::open_buckets(RowRange rows) {
  open_.resize(std::min<uint64_t>(kMostBuckets, divide_up(2 * rows.count, most_sorted_)));
  for (Bucket& bucket : open_) bucket.entries = std::make_unique<Spool>(build_.spools);
  open_low_ = rows.low;
  open_span_ = (rows.high - rows.low) / open_.size() + 1;
}

void EntrySorter::route(const uint8_t* entry) {
  const auto key = load_unaligned<RowKey>(entry);
  Bucket& bucket = open_.at((key.row() - open_low_) / open_span_);
  bucket.rows.add(key.row());
  bucket.entries->append(entry, size_of(key));
}

size_t EntrySorter::size_of(RowKey key) const {
  return static_cast<Kind>(key.tag()) == Kind::kNode ? entry_bytes_ : sizeof key;
}

void EntrySorter::close_buckets() {
  for (; !open_.empty(); open_.pop_back()) {
    open_.back().entries->rest();
    waiting_.push_back(std::move(open_.back()));
  }
}

void EntrySorter::distribute(const Bucket& bucket) {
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

void EntrySorter::sort(const Bucket& bucket,
                       FunctionRef<void(std::span<const RowEntry>)> use) const {
  std::vector<uint8_t> bytes(bucket.entries->size());
  bucket.entries->read(0, bytes.data(), bytes.size());
  std::vector<RowEntry> entries;
  entries.reserve(bucket.rows.count);
  for (size_t at = 0; at < bytes.size();) {
    const auto key = load_unaligned<RowKey>(&bytes[at]);
    const uint8_t* code = size_of(key) > sizeof key ? &bytes[at + sizeof key] : nullptr;
    entries.push_back({key.row(), key.target, static_cast<Kind>(key.tag()), code});
    at += size_of(key);
  }
  std::ranges::sort(entries, {}, &RowEntry::row);
  use(entries);
}

void EntrySorter::finish(FunctionRef<void(std::span<const RowEntry>)> use) {
  for (close_buckets(); !waiting_.empty(); build_.yield()) {
    const Bucket bucket = std::move(waiting_.back());
    waiting_.pop_back();
    const bool fits = bucket.rows.count <= most_sorted_ || bucket.rows.low == bucket.rows.high;
    fits ? sort(bucket, use) : distribute(bucket);
    bucket.entries->discard();
  }
}

}  // namespace pgdisk
