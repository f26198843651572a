// Block 0.
#pragma once

#include <bit>
#include <cstdint>

#include "base/function_ref.h"
#include "layout/calibration.h"
#include "layout/pages.h"
#include "layout/shape.h"

namespace pgdisk {

static_assert(std::endian::native == std::endian::little, "the disk format is little-endian");

inline constexpr uint32_t kMetaBlock = 0;

struct Metapage {
  static constexpr uint32_t kMagic = 0x6b736470;
  static constexpr uint32_t kNewestVersion = 2;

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
  // Of the fields above, row_code_bits and the codec: a checksum, and the key of the codec cache.
  uint64_t codec_hash;

  // Estimates, from the last build, VACUUM or choice of entry points.
  uint32_t known_blocks;
  uint32_t live_records;
  uint32_t dead_records;  // awaiting consolidation

  // The rest is zero in format 1.
  uint32_t row_root;    // the block of the row table's root
  uint32_t row_leaves;  // an estimate of those that hold any row
  uint16_t row_code_bits;
  uint16_t later_centres;      // those after the first
  uint32_t last_centre_block;  // their pages form a chain, from the last one back
  uint16_t region_bits;        // see VacantRegions
  uint16_t vacant_regions;
  // These two are zero without keys.
  uint32_t directory_root;
  uint32_t freeing_rounds;  // see for_each_linked_record

  uint32_t backlog_root;  // 0 until a row is first left there
  uint32_t merges;        // the number of the last one begun

  // Roots of blobs, or 0: see QuerySample and stored_filter.h.
  uint32_t sample_root;
  uint32_t filter_root;
  uint32_t learned_records;  // an estimate of those that were there when the index last learned
  uint32_t unused;

  Calibration calibration;

  static uint32_t version_for(const CoreOptions& options) {
    return options.format_version == 0 ? kNewestVersion : options.format_version;
  }
  bool has_row_table() const { return version >= 2; }

  static Metapage checked(const uint8_t* page);
  static Metapage read(Pages& pages);
  static void edit(Pages& pages, FunctionRef<void(Metapage&)> change);
};
static_assert(sizeof(Metapage) == 232);

}  // namespace pgdisk
