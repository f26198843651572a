// New pages at the end of the file, for records and for the structures that lie among them.
#pragma once

#include <algorithm>

#include "layout/geometry.h"
#include "layout/pages.h"

namespace pgdisk {

class PageSupply {
 public:
  PageSupply(Pages& pages, const Geometry& geometry) : pages_(pages), geometry_(geometry) {}

  // Others may take the page first.
  uint32_t extend() const {
    const uint32_t block = pages_.extend();
    if (block >= geometry_.max_blocks()) throw LimitExceeded("no more records fit in the index");
    return block;
  }

  // Makes a new page the caller's own. If the caller then fails, that page stays unused.
  uint32_t set_apart(PageKind kind) const {
    for (;; pages_.yield()) {
      const uint32_t block = extend();
      if (geometry_.is_map(block)) continue;
      PageLocks locks(pages_);
      const uint8_t* page = locks.add(block);
      if (std::count(page + kPageGenerationOffset, page + CORE_PAGE_BYTES, 0) <
          static_cast<ptrdiff_t>(CORE_PAGE_BYTES - kPageGenerationOffset)) {
        continue;
      }
      // The generation tells those who have seen its slots free.
      locks.stage_value(block, kPageGenerationOffset, uint32_t{1});
      locks.stage_value(block, kPageKindOffset, kind);
      locks.commit();
      return block;
    }
  }

  // For a page that was set apart and never written.
  void give_back(uint32_t block) const {
    {
      PageLocks locks(pages_);
      locks.add(block);
      locks.stage_value(block, kPageKindOffset, PageKind::kPlain);
      locks.commit();
    }
    pages_.note_room(block, true);
  }

 private:
  Pages& pages_;
  Geometry geometry_;
};

}  // namespace pgdisk
