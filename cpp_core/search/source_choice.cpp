#include "search/source_choice.h"

#include <algorithm>

#include "search/row_source.h"
#include "types/core_costs.h"

namespace pgdisk {
namespace {

// Probing may take this share of the expected rest of the search, and this many microseconds in any
// case. That is some hundreds of a B-tree's rows, and a filter that ends so soon is far cheaper.
constexpr double kProbeShare = 0.125;
constexpr double kLeastProbeTime = 20;
// So few rows are worth taking first wherever their codes are.
constexpr size_t kFewRows = 256;

double records_of(const Metapage& meta) { return std::max<double>(meta.live_records, 1); }

}  // namespace

void SourceChoice::start(const CoreQuery& query) {
  const uint64_t limit = filter_.filter().limit;
  limit_ = static_cast<double>(limit > 0 ? limit : kUsualRowCount);
  effort_ = core_effort(query.target_recall) * index_.meta().calibration.hardness();
  returned_ = 0;
  expected_ = std::max(static_cast<double>(query.expected_rows), limit_);
  is_observed_ = false;
  missing_leaves_.reset();
}

void SourceChoice::expect(double further_rows) {
  if (!(further_rows >= 0)) return;
  expected_ = returned_ + further_rows;
  is_observed_ = true;
}

double SourceChoice::further_rows() const {
  return std::clamp(expected_ - returned_, 1.0, scope_.records());
}

// The inverse of the rule that core_scan_expect describes.
double SourceChoice::passing_share() const {
  return std::min((limit_ + 1) / (std::max(expected_, returned_) + 1), 1.0);
}

double SourceChoice::rows_to_pass() const {
  const double passed = is_observed_ ? passing_share() * (returned_ + 1) - 1 : 0;
  return std::clamp(limit_ - passed, 1.0, limit_);
}

// For so many more rows, most of which the caller fetches from the table only to reject them.
double SourceChoice::time_without_filter(double rows, Progress progress) const {
  const Metapage& meta = index_.meta();
  const int dims = meta.shape.source_dims;
  const double wait = progress.missed_share * CORE_PAGE_READ_TIME;
  const double hops = core_search_hops(rows) - (returned_ > 0 ? CORE_FIRST_ROW_HOPS : 0);
  const double graph = effort_ * hops * (core_hop_time(dims) + wait);
  const double fetches = rows * (CORE_ROW_FETCH_TIME + wait);
  // While no row has passed, nothing bounds the rows needed, nor the passes that they would take.
  if (is_observed_ && returned_ > 0 && rows_to_pass() > limit_ - 0.5) return graph + fetches;

  double pass = core_closer_looks(rows) * (core_look_time(dims) + wait);
  if (!progress.has_made_pass) {
    const double pages = scope_.is_whole_index()
                             ? meta.row_leaves
                             : scope_.records() / static_cast<double>(meta.shape.slots_per_page());
    pass += scope_.pass_time() + missing_leaves_.value_or(0) * pages * CORE_PAGE_READ_TIME;
  }
  return (progress.has_left_graph ? pass : std::min(graph, pass)) + fetches;
}

// For a filter of so many rows. What has been read of it is paid for.
double SourceChoice::time_with_filter(double rows, Progress progress) const {
  const Metapage& meta = index_.meta();
  const CoreFilter& filter = filter_.filter();
  const int dims = meta.shape.source_dims;
  const double wait = progress.missed_share * CORE_PAGE_READ_TIME;
  const auto kept = static_cast<double>(filter_.rows_kept());
  const double reading = (kept > 0 ? 0 : filter.start_time) + (rows - kept) * filter.row_time;
  const double waits =
      missing_leaves_.value_or(0) * std::min<double>(rows, meta.row_leaves) * CORE_PAGE_READ_TIME;
  // Only a closer look tells a row's key.
  const double looks =
      std::min(rows, core_closer_looks(rows_to_pass()) * records_of(meta) / scope_.records());
  return reading + core_ranking_time(dims, rows, meta.row_leaves) + waits +
         looks * (core_look_time(dims) + wait) + rows_to_pass() * (CORE_ROW_FETCH_TIME + wait);
}

bool SourceChoice::is_filter_cheaper(Progress progress) {
  const CoreFilter& filter = filter_.filter();
  const double records = records_of(index_.meta());
  // What has been spent guards against a caller whose expectation stays too low.
  const double rest = std::max(time_without_filter(further_rows(), progress), progress.time / 2);
  const auto kept = [&] { return static_cast<double>(filter_.rows_kept()); };
  const auto is_cheaper = [&](double rows) { return time_with_filter(rows, progress) < rest; };
  // Until rows have been seen to pass, those of a filter of known size are taken to lie anywhere.
  const auto is_known_cheaper = [&](double rows) {
    const double needed = std::min(limit_ * records / std::max(rows, 1.0), scope_.records());
    return is_cheaper(rows) || (returned_ == 0 && time_with_filter(rows, progress) <
                                                      time_without_filter(needed, progress));
  };

  if (filter.is_trusted && returned_ == 0) return is_known_cheaper(filter.rows);
  const double probe_time = std::max(kLeastProbeTime, kProbeShare * rest);
  while (filter_.probe(is_cheaper(kept()) ? probe_time : kLeastProbeTime)) {
  }
  if (filter_.has_all_rows()) return is_known_cheaper(kept());
  const double observed = returned_ > 0 ? passing_share() * records : records;
  return is_cheaper(std::max(kept(), filter.is_trusted ? filter.rows : observed));
}

// Whether the codes are in memory is asked only once it can change the answer.
bool SourceChoice::prefers_filter(Progress progress) {
  if (!filter_.has_filter() || !is_filter_cheaper(progress)) return false;
  const bool is_short = filter_.has_all_rows() && filter_.rows_kept() < kFewRows;
  if (missing_leaves_ || is_short) return true;
  missing_leaves_ = index_.row_table()->sample_missing_leaves();
  // If the codes are on disk, so are most likely the records that have not been tried yet.
  if (returned_ == 0) progress.missed_share = *missing_leaves_;
  return *missing_leaves_ == 0 || is_filter_cheaper(progress);
}

}  // namespace pgdisk
