// A run of bytes on pages of its own, which is only ever replaced as a whole.
//
// A root page lists the others, and is named on the metapage. Each page carries the version that it
// belongs to. A writer raises the root's version first and counts the pages in last, and gives up
// if another has raised it since. So nobody waits, and a reader gets one whole version or none.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "layout/index.h"

namespace pgdisk {

// Starts the body of the root, whose blocks follow, and of each other page.
struct BlobHeader {
  uint32_t version;
  uint16_t pages_in_use;  // these two are 0 except in the root
  uint16_t pages_owned;
};

class Blob {
 public:
  static constexpr size_t kBytesPerPage = kPageBodyBytes - sizeof(BlobHeader);
  static constexpr size_t kMostPages = kBytesPerPage / sizeof(uint32_t);

  // A root of 0 gives an empty one.
  Blob(Pages& pages, uint32_t root);

  size_t page_count() const { return blocks_.size(); }

  // These return false if the blob is shorter, or has been replaced meanwhile.
  //
  // Shows a page's bytes, locked.
  bool read_page(size_t page, FunctionRef<void(const uint8_t*)> use) const;
  bool read(size_t offset, size_t bytes, void* out) const;

  // Starts reading up to CORE_MAX_BEAM_WIDTH pages, from this one on.
  void prefetch(size_t first) const;
  void check_pages() const;

 private:
  Pages& pages_;
  uint32_t version_ = 0;
  std::vector<uint32_t> blocks_;
};

// Reuses the pages of earlier versions. From its construction until finish(), the blob is empty.
class BlobWriter {
 public:
  BlobWriter(Index& index, uint32_t Metapage::* root);

  // Call these with no page locked.
  void append(const void* data, size_t bytes);
  // What comes next starts a page.
  void end_page();
  void finish();

 private:
  uint32_t take_block();

  Index& index_;
  uint32_t root_;
  uint32_t version_ = 0;
  uint16_t pages_written_ = 0;
  std::vector<uint8_t> page_;
};

}  // namespace pgdisk
