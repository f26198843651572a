#include "layout/metapage.h"

#include <cstring>
#include <string>

namespace pgdisk {

Metapage Metapage::checked(const uint8_t* page) {
  auto meta = load_unaligned<Metapage>(page + kPageBodyOffset);
  if (meta.magic != Metapage::kMagic) throw Damage(kMetaBlock, "bad magic number");
  if (meta.version < 1 || meta.version > Metapage::kNewestVersion) {
    throw Damage(kMetaBlock, "unknown format version " + std::to_string(meta.version));
  }
  if (meta.features != 0) throw Damage(kMetaBlock, "unknown features");
  if (!meta.shape.is_sound()) throw Damage(kMetaBlock, "impossible record sizes");
  if (meta.has_row_table() && (!std::has_single_bit(meta.row_code_bits) || meta.row_code_bits > 8 ||
                               size_t{meta.shape.dims} * meta.row_code_bits > Space::kMaxDims * 2 ||
                               meta.later_centres >= Centres::kMost || meta.region_bits > 32)) {
    throw Damage(kMetaBlock, "impossible sizes of codes or regions");
  }
  if (!meta.has_row_table()) {
    if (meta.shape.has_keys()) throw Damage(kMetaBlock, "keys in format 1");
    meta.row_root = meta.row_leaves = meta.last_centre_block = meta.backlog_root = 0;
    meta.row_code_bits = meta.later_centres = meta.region_bits = meta.vacant_regions = 0;
    meta.sample_root = meta.filter_root = 0;
  }
  // It only sets how long searches are, so damage to it need not stop them.
  if (!meta.has_row_table() || !meta.calibration.is_sound()) meta.calibration = {};
  return meta;
}

Metapage Metapage::read(Pages& pages) {
  return checked(PageLock(pages, kMetaBlock, Access::kRead).bytes());
}

void Metapage::edit(Pages& pages, FunctionRef<void(Metapage&)> change) {
  PageLocks locks(pages);
  const Metapage before = checked(locks.add(kMetaBlock));
  Metapage after = before;
  change(after);
  if (std::bit_cast<std::array<uint8_t, sizeof after>>(after) ==
      std::bit_cast<std::array<uint8_t, sizeof before>>(before)) {
    return;
  }
  locks.stage_value(kMetaBlock, kPageBodyOffset, after);
  locks.commit();
}

}  // namespace pgdisk
