#include "search/list_reader.h"

namespace pgdisk {

bool ListReader::next(FunctionRef<void(CoreRow)> use) {
  if (!sweep_) {
    const Step step = follow_chain(use);
    if (step != Step::kLost) return step == Step::kRead;
    sweep_.emplace(store_);
  }
  // A slot that was reused since its visit holds only rows too new for this scan.
  if (!sweep_->next()) return false;
  for (size_t i = 0; i < sweep_->size(); ++i) {
    const Record record = (*sweep_)[i];
    if (record.kind() == head_.kind && !visited_.contains(record.id())) record.for_each_row(use);
  }
  return true;
}

// The link is read afresh, since an old one may lead into another chain by now. If the last list's
// slot holds a new list of this chain, that is nearer the head, and leads to all that is left.
ListReader::Step ListReader::follow_chain(FunctionRef<void(CoreRow)> use) {
  Id id = head_.id;
  Id from = last_read_;
  if (from != kNoId) {
    store_.pages().yield();
    const RecordHeader last = store_.read(from)->header();
    if (last.kind != head_.kind) return Step::kLost;
    id = last.next;
  }
  for (; id != kNoId; store_.pages().yield()) {
    if (from != kNoId) store_.check_reference(id, from);
    const LockedRecord list = store_.read(id);
    const bool is_on_chain = list->kind() == head_.kind || list->kind() == Kind::kDeadList;
    if (!is_on_chain || visited_.size() > most_visited_ || !visited_.insert(id)) return Step::kLost;
    if (list->kind() == head_.kind) {
      list->for_each_row(use);
      last_read_ = id;
      return Step::kRead;
    }
    from = std::exchange(id, list->header().next);
  }
  return Step::kEnd;
}

}  // namespace pgdisk
