// The backlog: a list of the records that are stored but not yet linked into the graph.
//
// No edge leads to those, so every search ranks them by their codes. The codes lie together here,
// on a few pages that are used over and over. A root page says which part of each is in use.
//
// An entry is written with its record, atomically, and retired some time after the record has been
// linked or has died. So a reader that looks here first, and at the graph afterwards, misses no
// row. It may find an entry whose record is something else by now.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "layout/index.h"

namespace pgdisk {

class Backlog {
 public:
  struct Entry {
    Id id;  // not yet checked
    CoreKey key;
    const uint8_t* code;
  };
  using UseEntries = FunctionRef<void(std::span<const Entry>)>;

  // Some of the oldest entries.
  struct Run {
    std::vector<Id> ids;
    size_t page;
    uint32_t serial;
    uint16_t end;
  };

  // It goes by index.meta(), so it is empty if that was read before the first append.
  explicit Backlog(Index& index) : index_(index) {}

  // The most rows that a search can afford to rank.
  static size_t capacity(const Shape& shape);
  static size_t size(Pages& pages, const Metapage& meta);
  size_t size() const { return size(index_.pages(), index_.meta()); }

  // How many more rows it should take now. Once it has been full, writers are faster than the
  // worker, and a long backlog would only slow searches. So until it has been empty, it stays
  // short.
  size_t room() const;

  // These show a page at a time, locked. The second shows only the page that is being filled.
  void for_each_page(UseEntries use) const;
  void for_newest_page(UseEntries use) const;

  // Makes sure of a page with room, and returns for how many entries. 0 if all pages are in use.
  size_t prepare_page();
  // Follows that, as part of the change that stores the records. False if the room is gone.
  bool append(PageLocks& locks, std::span<const Entry> entries);

  std::optional<Run> oldest(size_t most) const;
  // Once none of the run's records is unlinked. Several processes may work on the same run.
  void retire(const Run& run);

 private:
  struct Root;

  size_t entry_bytes() const;
  size_t entries_per_page() const;
  Root read_root() const;
  void read_page(const Root& root, size_t page, UseEntries use) const;
  void add_root();
  void add_page();

  Index& index_;
};

}  // namespace pgdisk
