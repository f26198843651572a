// The sizes of an index's records, chosen at build and stored on the metapage.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quantize/codebook.h"
#include "quantize/metric.h"
#include "quantize/row_code.h"
#include "types/core_types.h"

namespace pgdisk {

// Every page: the host's header, a 32-bit generation, its kind, the body, and slack for the kernels
// that load past the last code.
inline constexpr size_t kPageGenerationOffset = CORE_PAGE_HEADER_BYTES;
inline constexpr size_t kPageKindOffset = kPageGenerationOffset + 4;
inline constexpr size_t kPageBodyOffset = kPageKindOffset + 4;
inline constexpr size_t kPageBodyBytes = CORE_PAGE_BYTES - kPageBodyOffset - simd::kCodeOverread;

// In format 2, other pages lie among those of records. They never hold a record, before or after.
enum class PageKind : uint32_t {
  kPlain = 0,  // its block says what it is: the metapage, the codec, a map or records
  kRowTable = 0x7067'0001,
  kCentre = 0x7067'0002,
  kBacklogRoot = 0x7067'0003,
  kBacklog = 0x7067'0004,
  kBlobRoot = 0x7067'0005,
  kBlob = 0x7067'0006,
};

inline PageKind kind_of(const uint8_t* page) {
  return load_unaligned<PageKind>(page + kPageKindOffset);
}
// Also true of the kinds that a later release may add.
inline bool is_set_apart(const uint8_t* page) {
  return static_cast<uint32_t>(kind_of(page)) >> 8 == 0x7067'00;
}

inline constexpr size_t kRecordHeaderBytes = 32;
inline constexpr size_t kRowBytes = 6;
// Room for a second row lets an UPDATE that keeps the vector share its predecessor's node.
inline constexpr size_t kRowsInNode = 2;

struct Shape {
  Metric metric;
  uint16_t element;
  uint16_t source_dims;
  uint16_t dims;
  uint16_t vector_bits;
  uint16_t max_degree;
  uint16_t chunks;
  uint16_t chunk_dims;
  uint16_t slot_bytes;
  uint8_t update_combining;
  uint8_t key_bytes;  // 0 in an index without keys

  static Shape choose(const CoreOptions& options);
  bool is_sound() const;
  // For a new index.
  RowCodeShape choose_row_code() const;
  CoreShape summary() const;
  bool operator==(const Shape&) const = default;

  Codebook::Shape codebook() const { return {dims, chunks, chunk_dims}; }
  size_t slots_per_page() const { return kPageBodyBytes / slot_bytes; }

  bool has_keys() const { return key_bytes != 0; }

  // A record: header, vector, key, rows, edges. In a list, the rows take the edges' place too.
  size_t key_offset() const { return kRecordHeaderBytes + size_t{dims} * vector_bits / 8; }
  size_t rows_offset() const { return key_offset() + key_bytes; }
  size_t edges_offset() const { return rows_offset() + kRowsInNode * kRowBytes; }
  size_t rows_in_list() const { return (slot_bytes - rows_offset()) / kRowBytes; }

  // An edge: target, length, the target's relative norm (inner product only), code.
  size_t code_offset() const { return metric.needs_norm_ratios() ? 8 : 6; }
  size_t edge_bytes() const { return code_offset() + chunks / 2; }
  size_t record_bytes() const { return edges_offset() + max_degree * edge_bytes(); }
};

}  // namespace pgdisk
