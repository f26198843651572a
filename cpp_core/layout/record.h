// Views of one record's bytes. docs/disk-format.md draws them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/numbers.h"
#include "layout/shape.h"
#include "quantize/space.h"
#include "simd/floats.h"

namespace pgdisk {

using Id = uint32_t;
inline constexpr Id kNoId = UINT32_MAX;

// Every index starts with these records, and never frees them. One with keys leaves them empty.
inline constexpr Id kRootHub = 0;
inline constexpr Id kExtremeRows = 1;
inline constexpr Id kZeroRows = 2;
inline constexpr Id kNullRows = 3;
inline constexpr Id kLongestHub = 4;  // has edges only under inner product
inline constexpr Id kFixedRecords = 5;

enum class Kind : uint8_t {
  kFree = 0,
  kNode = 1,
  kTombstone = 2,  // a node with no rows left: it steers searches until VACUUM frees it
  kHub = 3,        // no rows; its edges lead to entry points
  kCopies = 4,     // a list of further rows with one node's vector
  kExtremeList = 5,
  kZeroList = 6,
  kNullList = 7,
  kDeadList = 8,   // emptied, and still to be freed; also what the next two become when they die
  kUnlinked = 9,   // a row and its vector, in the backlog: it has no edges and is on no ring yet
  kReserved = 10,  // an id that a merge will fill
};

struct ListHead {
  Id id;
  Kind kind;
};

// Where the rows go that have no place in the graph.
inline ListHead list_for(Placement placement) {
  if (placement == Placement::kExtreme) return {kExtremeRows, Kind::kExtremeList};
  if (placement == Placement::kZero) return {kZeroRows, Kind::kZeroList};
  return {kNullRows, Kind::kNullList};
}

struct RecordHeader {
  Kind kind;
  uint8_t centre;  // its number; always 1 in format 1
  uint16_t degree : 11;
  uint16_t learned_degree : 5;  // always 0 in format 1
  Id id;
  // Of a node: the next node on the ring that joins them all. It always has an edge there, which
  // is why every node stays reachable. It also holds hubs_in_use() and merge_number().
  Id successor;
  Id next;  // the next list of this node or list, or the next hub
  float scale;
  float centre_weight;
  float error;  // the norm of the vector's rounding error
  float squared_norm;
};
static_assert(sizeof(RecordHeader) == kRecordHeaderBytes);

class Record {
 public:
  Record(const uint8_t* bytes, const Shape& shape) : bytes_(bytes), shape_(&shape) {}

  const uint8_t* bytes() const { return bytes_; }
  const Shape& shape() const { return *shape_; }
  const RecordHeader& header() const { return *reinterpret_cast<const RecordHeader*>(bytes_); }
  Kind kind() const { return header().kind; }
  Id id() const { return header().id; }
  size_t degree() const { return header().degree; }
  // Of a root hub: how many of its chain hold entry points, itself included.
  size_t hubs_in_use() const { return header().successor; }
  // Of a reserved record: the merge that is to fill it.
  uint32_t merge_number() const { return header().successor; }

  CoreKey key() const {
    return shape_->has_keys()
               ? load_unaligned<CoreKey>(bytes_ + shape_->key_offset()) % CORE_KEY_LIMIT
               : 0;
  }

  bool is_live_node() const { return kind() == Kind::kNode; }
  bool is_in_graph() const { return kind() == Kind::kNode || kind() == Kind::kTombstone; }
  bool is_list() const { return kind() >= Kind::kCopies && kind() <= Kind::kNullList; }
  bool is_dead() const { return kind() == Kind::kTombstone || kind() == Kind::kDeadList; }
  bool is_unlinked() const { return kind() == Kind::kUnlinked; }
  bool has_vector() const {
    return (kind() >= Kind::kNode && kind() <= Kind::kCopies) || is_unlinked();
  }

  simd::StoredVector vector() const {
    return {bytes_ + kRecordHeaderBytes, shape_->vector_bits, header().scale,
            header().centre_weight};
  }

  // With the rounding error compared too, equal bytes all but prove equal source vectors. The
  // keys must be equal as well.
  bool has_same_vector(Record other) const {
    return header().centre == other.header().centre &&
           std::memcmp(bytes_ + kVectorStart, other.bytes_ + kVectorStart, vector_bytes()) == 0;
  }

  // Rows never move between positions. 0 marks an empty one.
  size_t row_capacity() const {
    if (is_live_node() || is_unlinked()) return kRowsInNode;
    return is_list() ? shape_->rows_in_list() : 0;
  }
  CoreRow row(size_t position) const {
    const uint8_t* at = bytes_ + shape_->rows_offset() + position * kRowBytes;
    return load_unaligned<uint32_t>(at) | CoreRow{load_unaligned<uint16_t>(at + 4)} << 32;
  }
  template <class Use>
  void for_each_row(Use use) const {
    for (size_t position = 0, end = row_capacity(); position < end; ++position) {
      if (const CoreRow found = row(position); found != 0) use(found);
    }
  }
  // row_capacity() if there is none.
  size_t find_row(CoreRow wanted) const {
    const size_t end = row_capacity();
    size_t position = 0;
    while (position < end && row(position) != wanted) ++position;
    return position;
  }
  size_t row_count() const {
    size_t count = 0;
    for_each_row([&](CoreRow) { ++count; });
    return count;
  }

  const uint8_t* edge(size_t i) const {
    return bytes_ + shape_->edges_offset() + i * shape_->edge_bytes();
  }
  static Id target_of(const uint8_t* edge) { return load_unaligned<Id>(edge); }
  static float length_of(const uint8_t* edge) {
    return from_bfloat(load_unaligned<uint16_t>(edge + 4));
  }
  Id target(size_t i) const { return target_of(edge(i)); }
  float length(size_t i) const { return length_of(edge(i)); }
  const uint8_t* code(size_t i) const { return edge(i) + shape_->code_offset(); }

  // |target|^2 / |this|^2. It is stored as its distance from 1, inverted if below, which keeps
  // it precise near 1 as well as far from it.
  float norm_ratio(size_t i) const {
    const float excess = from_bfloat(load_unaligned<uint16_t>(edge(i) + 6));
    return excess >= 0 ? 1 + excess : 1 / (1 - excess);
  }

  // A node's first edges may be learned: they lead to rows that queries find together with it,
  // however far away those lie.
  size_t learned_degree() const { return header().learned_degree; }
  // Whether no other edge may take this one's place, for as long as its target lives.
  bool is_edge_pinned(size_t i) const {
    return i < learned_degree() || target(i) == header().successor;
  }

  // degree() if there is none.
  size_t find_edge(Id to) const {
    size_t i = 0;
    while (i < degree() && target(i) != to) ++i;
    return i;
  }

 protected:
  static constexpr size_t kVectorStart = offsetof(RecordHeader, scale);
  size_t vector_bytes() const { return shape_->rows_offset() - kVectorStart; }

 private:
  const uint8_t* bytes_;
  const Shape* shape_;
};

class MutableRecord : public Record {
 public:
  MutableRecord(uint8_t* bytes, const Shape& shape) : Record(bytes, shape) {}

  // Casting is sound: the constructor took these bytes as mutable.
  uint8_t* mutable_bytes() const { return const_cast<uint8_t*>(bytes()); }
  RecordHeader& header() const { return *reinterpret_cast<RecordHeader*>(mutable_bytes()); }

  // Writes the header alone, so the bytes after it must be zero.
  void initialize(Kind kind, Id id = kNoId) const {
    header() = {kind, 1, 0, 0, id, kNoId, kNoId, 0, 0, 0, 0};
  }
  void set_hubs_in_use(size_t count) const { header().successor = count; }
  void set_merge_number(uint32_t number) const { header().successor = number; }
  void release() const { store_unaligned<uint64_t>(0, mutable_bytes()); }

  void set_key(CoreKey key) const {
    if (shape().has_keys()) store_unaligned(key, mutable_bytes() + shape().key_offset());
  }

  // With its key.
  void copy_vector(Record from) const {
    header().centre = from.header().centre;
    std::memcpy(mutable_bytes() + kVectorStart, from.bytes() + kVectorStart, vector_bytes());
  }

  void set_row(size_t position, CoreRow row) const {
    uint8_t* at = mutable_bytes() + shape().rows_offset() + position * kRowBytes;
    store_unaligned(static_cast<uint32_t>(row), at);
    store_unaligned(static_cast<uint16_t>(row >> 32), at + 4);
  }

  // False if there is no room.
  bool add_row(CoreRow new_row) const {
    const size_t position = find_row(0);
    if (position == row_capacity()) return false;
    set_row(position, new_row);
    return true;
  }

  // Sets edge i, or appends one if i is degree(). Returns where its code goes.
  uint8_t* set_edge(size_t i, Id to, float length, float target_squared_norm) const {
    uint8_t* at = mutable_edge(i);
    store_unaligned(to, at);
    store_unaligned(to_bfloat(length), at + 4);
    if (shape().metric.needs_norm_ratios()) {
      const float own = std::max(header().squared_norm, std::numeric_limits<float>::min());
      const float ratio = std::clamp(target_squared_norm / own, 1e-30F, 1e30F);
      store_unaligned(to_bfloat(ratio >= 1 ? ratio - 1 : 1 - 1 / ratio), at + 6);
    }
    if (i == degree()) ++header().degree;
    return at + shape().code_offset();
  }

  // The same, from another image of this record.
  void copy_edge(size_t i, const uint8_t* from) const {
    std::memcpy(mutable_edge(i), from, shape().edge_bytes());
    if (i == degree()) ++header().degree;
  }

  // Only later edges move.
  void remove_edge(size_t i) const {
    if (i < learned_degree()) i = mark_unlearned(i);
    const size_t last = --header().degree;
    std::memmove(mutable_edge(i), edge(last), shape().edge_bytes());
  }

  // These move the edge across the end of the learned ones, and return its new position.
  size_t mark_learned(size_t i) const { return swap_edges(i, header().learned_degree++); }
  size_t mark_unlearned(size_t i) const { return swap_edges(i, --header().learned_degree); }

 private:
  uint8_t* mutable_edge(size_t i) const { return const_cast<uint8_t*>(edge(i)); }
  size_t swap_edges(size_t from, size_t to) const {
    if (from != to) std::swap_ranges(mutable_edge(from), mutable_edge(from + 1), mutable_edge(to));
    return to;
  }
};

// A record in private memory.
class RecordBuffer {
 public:
  explicit RecordBuffer(const Shape& shape)
      : shape_(&shape), bytes_(shape.slot_bytes + simd::kCodeOverread) {}

  MutableRecord record() { return {bytes_.data(), *shape_}; }

  MutableRecord assign(Record from) {
    std::memcpy(bytes_.data(), from.bytes(), shape_->slot_bytes);
    return record();
  }

  MutableRecord reset(Kind kind) {
    std::ranges::fill(bytes_, 0);
    record().initialize(kind);
    return record();
  }

 private:
  const Shape* shape_;
  std::vector<uint8_t> bytes_;
};

}  // namespace pgdisk
