#include "layout/shape.h"

#include <algorithm>

#include "quantize/space.h"
#include "simd/floats.h"

namespace pgdisk {
namespace {

// The vector's width and the code's length are chosen for this degree, whatever the user asks.
constexpr size_t kUsualDegree = 32;
// Past this, a longer code saves fewer hops than it costs.
constexpr size_t kAmpleCodeBytes = 40;
constexpr size_t kLeastSlotsToCombine = 4;

// A quarter more than a plain graph index with float32 vectors takes, and much less for long ones.
size_t usual_slots_per_page(size_t source_dims) {
  const size_t budget = std::min((310 + 4 * source_dims) * 32 / 25, 1900 + source_dims * 3 / 2);
  return divide_up(CORE_PAGE_BYTES, budget);
}

size_t slot_bytes_for(size_t slots_per_page) { return kPageBodyBytes / slots_per_page / 8 * 8; }

size_t code_bytes_that_fit(const Shape& shape, size_t slots_per_page) {
  const size_t fixed = shape.edges_offset() + kUsualDegree * shape.code_offset();
  const size_t slot = slot_bytes_for(slots_per_page);
  return slot > fixed ? (slot - fixed) / kUsualDegree : 0;
}

// Sets the widest vector that leaves a bit a dimension for codes. Returns the bytes for a code.
size_t divide_slot(Shape& shape) {
  const size_t bit_a_dimension = shape.dims / 8;
  size_t slots = usual_slots_per_page(shape.source_dims);
  if (shape.dims == simd::kDimensionUnit) {
    // So few dimensions pack points too closely for anything but floats.
    shape.vector_bits = 32;
    return std::max(bit_a_dimension + 1, code_bytes_that_fit(shape, slots));
  }
  shape.vector_bits = 16;
  if (code_bytes_that_fit(shape, slots) < bit_a_dimension) shape.vector_bits = 8;
  const size_t least = std::min(bit_a_dimension * 3 / 4, kAmpleCodeBytes);
  while (slots > 1 && code_bytes_that_fit(shape, slots) < least) --slots;
  return code_bytes_that_fit(shape, slots);
}

}  // namespace

Shape Shape::choose(const CoreOptions& options) {
  Shape shape{};
  shape.metric = options.metric;
  shape.element = options.element;
  shape.key_bytes = options.has_keys ? sizeof(CoreKey) : 0;
  shape.source_dims = options.dimensions;
  shape.dims = Space::dims_for(options.dimensions);

  size_t most_chunks = std::min(simd::kMaxChunks, 2 * divide_slot(shape));
  if (options.max_chunks > 0) {
    most_chunks = std::clamp<size_t>(size_t{2} * (options.max_chunks / 2), 2, most_chunks);
  }
  shape.chunk_dims =
      std::clamp<size_t>((shape.dims + most_chunks / 2) / most_chunks, 2, simd::kMaxChunkDims);
  shape.chunks = std::min(most_chunks, round_up(divide_up(shape.dims, shape.chunk_dims), 2));

  shape.max_degree = std::min<size_t>(
      options.max_neighbors, (slot_bytes_for(1) - shape.edges_offset()) / shape.edge_bytes());
  shape.slot_bytes = slot_bytes_for(kPageBodyBytes / round_up(shape.record_bytes(), 8));
  shape.update_combining =
      options.update_combining && shape.slots_per_page() >= kLeastSlotsToCombine;
  return shape;
}

// The fewest bits that make a code ample, or else the most for which the row table stays under a
// tenth of the records. It is two bits a dimension at least, unless that is too much.
RowCodeShape Shape::choose_row_code() const {
  constexpr size_t kAmpleBits = 256;
  constexpr size_t kKeyBytes = 12;
  constexpr size_t kSlotBytesPerEntryByte = 12;
  RowCodeShape code{dims, 8};
  while (code.bits > 2 && code.dims * code.bits >= 2 * kAmpleBits) code.bits /= 2;
  while (code.bits > 1 && (kKeyBytes + code.bytes()) * kSlotBytesPerEntryByte > slot_bytes) {
    code.bits /= 2;
  }
  return code;
}

bool Shape::is_sound() const {
  const bool known_types = metric.is_known() &&
                           (element == CORE_ELEMENT_FLOAT32 || element == CORE_ELEMENT_FLOAT16) &&
                           (vector_bits == 8 || vector_bits == 16 || vector_bits == 32);
  const bool vector_fits = source_dims >= 1 && source_dims <= CORE_MAX_DIMENSIONS &&
                           dims == Space::dims_for(source_dims);
  const bool code_fits = chunks >= 2 && chunks % 2 == 0 && chunks <= simd::kMaxChunks &&
                         chunk_dims >= 2 && chunk_dims <= simd::kMaxChunkDims &&
                         size_t{chunks} * chunk_dims < Offsets::stride_for(dims);
  const bool record_fits = max_degree >= 2 && slot_bytes % 8 == 0 && record_bytes() <= slot_bytes &&
                           slot_bytes <= kPageBodyBytes;
  return known_types && vector_fits && code_fits && record_fits &&
         (key_bytes == 0 || key_bytes == sizeof(CoreKey)) &&
         (update_combining == 0 || slots_per_page() >= kLeastSlotsToCombine);
}

CoreShape Shape::summary() const {
  return {max_degree, chunks, vector_bits, static_cast<int>(slots_per_page()),
          update_combining != 0};
}

}  // namespace pgdisk
