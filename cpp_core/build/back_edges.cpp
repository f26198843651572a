#include "build/back_edges.h"

#include <algorithm>

namespace pgdisk {
namespace {

constexpr size_t kMostBuckets = 96;
constexpr size_t kMostWindowBytes = size_t{8} << 20;

}  // namespace

BackEdges::BackEdges(BuildContext& build, uint32_t node_count)
    : build_(build),
      most_offers_(size_t{2} * build.shape().max_degree),
      window_(std::min(kMostWindowBytes, build.working_memory() / 8) /
              (most_offers_ * sizeof(Ranked))) {
  open_buckets(0, node_count);
}

void BackEdges::open_buckets(uint32_t first, uint32_t count) {
  open_span_ = round_up(divide_up(count, kMostBuckets), window_);
  for (uint64_t at = 0; at < count; at += open_span_) {
    open_.emplace_back(first + at, std::min<uint64_t>(open_span_, count - at),
                       std::make_unique<Spool>(build_.spools));
  }
}

void BackEdges::route(const Offer& offer) {
  open_[(offer.target - open_.front().first) / open_span_].offers->append(&offer, sizeof offer);
}

void BackEdges::close_buckets() {
  for (; !open_.empty(); open_.pop_back()) {
    open_.back().offers->rest();
    waiting_.push_back(std::move(open_.back()));
  }
}

void BackEdges::offer(uint32_t source, uint32_t target, float length, bool is_vital) {
  route({target, source, is_vital ? -length : length});
}

std::span<const Ranked> BackEdges::offers_to(uint32_t target) {
  while (target - first_loaded_ >= counts_.size()) load_next();
  const size_t at = target - first_loaded_;
  return {&loaded_[at * most_offers_], counts_[at]};
}

// Loads the lowest bucket, or splits it if it spans more than a window.
void BackEdges::load_next() {
  close_buckets();
  const Bucket bucket = std::move(waiting_.back());
  waiting_.pop_back();
  const bool fits = bucket.count <= window_;
  if (fits) {
    first_loaded_ = bucket.first;
    counts_.assign(bucket.count, 0);
    loaded_.resize(bucket.count * most_offers_);
  } else {
    open_buckets(bucket.first, bucket.count);
  }

  std::vector<Offer> offers;
  for (uint64_t at = 0; at < bucket.offers->size(); at += offers.size() * sizeof(Offer)) {
    build_.yield();
    offers.resize(
        std::min<uint64_t>(Spool::kChunkBytes, (bucket.offers->size() - at) / sizeof(Offer)));
    bucket.offers->read(at, offers.data(), offers.size() * sizeof(Offer));
    for (const Offer& offer : offers) fits ? keep(offer) : route(offer);
  }
  bucket.offers->discard();
}

void BackEdges::keep(const Offer& offer) {
  const size_t at = offer.target - first_loaded_;
  const std::span<Ranked> kept(&loaded_[at * most_offers_], most_offers_);
  const Ranked ranked(offer.rank, offer.source);
  if (counts_[at] < most_offers_) {
    kept[counts_[at]++] = ranked;
  } else {
    Ranked& worst = *std::ranges::max_element(kept);
    worst = std::min(worst, ranked);
  }
}

}  // namespace pgdisk
