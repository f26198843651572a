#include "search/tied_rows.h"

namespace pgdisk {

void TiedRows::start(Placement query, const WantedRows& wanted, size_t memory_bytes) {
  memory_bytes_ = memory_bytes;
  reader_.reset();
  sweep_.reset();
  groups_.clear();
  const auto add = [&](std::optional<Placement> list, Key key) {
    if (wanted.contains(key)) groups_.push_back({list, key});
  };
  const bool zero_gives_nan = index_.shape().metric.gives_nan_for_zero();
  if (query == Placement::kNull) add({}, kNullKey);
  if (query == Placement::kZero) add({}, zero_gives_nan ? kNanKey : to_key(0));
  if (query == Placement::kInGraph) {
    add(Placement::kExtreme, kNanKey);
    if (zero_gives_nan) add(Placement::kZero, kNanKey);
  }
  add(Placement::kNull, kNullKey);
}

bool TiedRows::next(std::vector<PendingRow>& out) {
  if (groups_.empty()) return false;
  const Group group = groups_.front();
  const auto use = [&](CoreRow row) { out.push_back({{group.key, group.key}, row}); };
  if (!(group.list ? read_list(*group.list, use) : read_all_but_nulls(use))) {
    groups_.erase(groups_.begin());
    reader_.reset();
  }
  std::erase_if(out, [&](const PendingRow& found) { return !is_in_group(found.row, group); });
  return true;
}

void TiedRows::for_each_row(const Scope& scope, FunctionRef<void(Key, CoreRow)> use) {
  for (const Group group : groups_) {
    std::vector links = {Part::kRing, Part::kExtremeRows, Part::kZeroRows};
    if (group.list) links = {link_to(list_for(*group.list).kind)};
    scope.for_each_record(links, [&](Record record) {
      ++records_swept_;
      record.for_each_row([&](CoreRow row) {
        if (is_in_group(row, group)) use(group.key, row);
      });
    });
  }
}

// Only the operator knows which of the extreme rows give NaN.
bool TiedRows::is_in_group(CoreRow row, Group group) {
  Key key = 0;
  return group.list != Placement::kExtreme || (pending_.exact_key(row, &key) && key == group.key);
}

bool TiedRows::read_list(Placement list, FunctionRef<void(CoreRow)> use) {
  if (!reader_) reader_.emplace(index_.store(), list_for(list), memory_bytes_);
  const bool was_sweeping = reader_->is_sweeping();
  const bool has_more = reader_->next(use);
  if (reader_->is_sweeping()) {
    passes_ += was_sweeping ? 0 : 1;
    records_swept_ += index_.shape().slots_per_page();
  }
  return has_more;
}

bool TiedRows::read_all_but_nulls(FunctionRef<void(CoreRow)> use) {
  if (!sweep_) {
    sweep_.emplace(index_.store());
    ++passes_;
  }
  if (!sweep_->next()) return false;
  records_swept_ += sweep_->size();
  for (size_t i = 0; i < sweep_->size(); ++i) {
    const Record record = (*sweep_)[i];
    if (record.kind() != Kind::kNullList) record.for_each_row(use);
  }
  return true;
}

}  // namespace pgdisk
