#include "layout/metapage.h"

#include <cstring>
#include <string>

#include "layout/record.h"

namespace pgdisk {
namespace {

Metapage checked(const uint8_t* page) {
  const auto meta = load_unaligned<Metapage>(page + kPageBodyOffset);
  if (meta.magic != Metapage::kMagic) throw Damage(kMetaBlock, "bad magic number");
  if (meta.version != kFormatVersion) {
    throw Damage(kMetaBlock, "unknown format version " + std::to_string(meta.version));
  }
  if (meta.features != 0) throw Damage(kMetaBlock, "unknown features");
  if (!meta.shape.is_sound()) throw Damage(kMetaBlock, "impossible record sizes");
  return meta;
}

}  // namespace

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
