// Block 0.
#pragma once

#include <bit>
#include <cstdint>

#include "base/function_ref.h"
#include "layout/pages.h"
#include "layout/shape.h"

namespace pgdisk {

static_assert(std::endian::native == std::endian::little, "the disk format is little-endian");

inline constexpr uint32_t kMetaBlock = 0;

struct Metapage {
  static constexpr uint32_t kMagic = 0x6b736470;

  uint32_t magic;
  uint32_t version;
  // For parts that a later release may switch on. An index with an unknown bit is refused.
  uint32_t features;
  Shape shape;
  uint32_t build_pool;
  float alpha;
  float codebook_gain;
  uint16_t is_trained;
  // An index built on no vectors takes its first one as the centre.
  uint16_t has_centre;
  // Of the fields above and the codec's pages: a checksum, and the key of the codec cache.
  uint64_t codec_hash;

  // Estimates, from the last build, VACUUM or choice of entry points.
  uint32_t known_blocks;
  uint32_t live_records;
  uint32_t dead_records;  // awaiting consolidation
  uint32_t spare;

  static Metapage read(Pages& pages);
  static void edit(Pages& pages, FunctionRef<void(Metapage&)> change);
};
static_assert(sizeof(Metapage) == 72);

}  // namespace pgdisk
