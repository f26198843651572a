#include "layout/codec.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "base/random.h"

namespace pgdisk {
namespace {

constexpr size_t kCachedCodecs = 64;

// The centre, then the centroids.
size_t stored_bytes(const Shape& shape) {
  return shape.dims * sizeof(float) + shape.codebook().bytes();
}

}  // namespace

Codec::Codec(const Shape& shape) : Codec(shape, Codebook::untrained(shape.codebook())) {}

Codec::Codec(const Shape& shape, Codebook codebook)
    : shape_(shape),
      space_(shape.metric, static_cast<CoreElement>(shape.element), shape.source_dims),
      codebook_(std::move(codebook)),
      centre_(shape.dims) {}

uint32_t Codec::block_count(const Shape& shape) {
  return divide_up(stored_bytes(shape), kPageBodyBytes);
}

// The key is a hash of the contents, so no entry can be stale.
std::shared_ptr<const Codec> Codec::load(Pages& pages, const Metapage& meta) {
  static std::unordered_map<uint64_t, std::shared_ptr<const Codec>> cache;
  if (const auto found = cache.find(meta.codec_hash);
      found != cache.end() && found->second->shape() == meta.shape) {
    return found->second;
  }

  std::vector<uint8_t> bytes(block_count(meta.shape) * kPageBodyBytes);
  for (uint32_t page = 0; page < block_count(meta.shape); ++page) {
    const PageLock lock(pages, kMetaBlock + 1 + page, Access::kRead);
    std::memcpy(&bytes[page * kPageBodyBytes], lock.bytes() + kPageBodyOffset, kPageBodyBytes);
  }
  const uint8_t* centroids = &bytes[meta.shape.dims * sizeof(float)];
  Codebook codebook(meta.shape.codebook(), {centroids, centroids + meta.shape.codebook().bytes()},
                    meta.codebook_gain);
  auto codec = std::make_shared<Codec>(Codec(meta.shape, std::move(codebook)));
  if (meta.has_centre != 0) codec->set_centre(reinterpret_cast<const float*>(bytes.data()));
  if (codec->hash(meta) != meta.codec_hash) {
    throw Damage(kMetaBlock, "wrong checksum of the parameters and the codec");
  }

  if (cache.size() >= kCachedCodecs) cache.erase(cache.begin());
  return cache[meta.codec_hash] = std::move(codec);
}

void Codec::set_centre(const float* centre) {
  std::copy_n(centre, dims(), centre_.begin());
  centre_squared_norm_ = simd::dot(centre, centre, dims());
}

std::vector<uint8_t> Codec::serialize() const {
  std::vector<uint8_t> bytes(stored_bytes(shape_));
  std::memcpy(bytes.data(), centre(), dims() * sizeof(float));
  std::memcpy(&bytes[dims() * sizeof(float)], codebook_.centroids().data(),
              codebook_.centroids().size());
  return bytes;
}

void Codec::for_each_page(FunctionRef<void(uint32_t, std::span<const uint8_t>)> use) const {
  const std::vector<uint8_t> all = serialize();
  uint32_t block = kMetaBlock;
  for (size_t first = 0; first < all.size(); first += kPageBodyBytes) {
    use(++block, {&all[first], std::min(kPageBodyBytes, all.size() - first)});
  }
}

uint64_t Codec::hash(const Metapage& meta) const {
  const std::span parameters(reinterpret_cast<const uint8_t*>(&meta),
                             offsetof(Metapage, codec_hash));
  return hash_bytes(serialize(), hash_bytes(parameters));
}

// Taking out the best multiple of the centre, not the centre itself, means that a centre which
// no longer suits the data does no harm.
void Codec::store(const float* point, MutableRecord record, float* scratch) const {
  RecordHeader& header = record.header();
  const bool has_centre = centre_squared_norm_ > 1e-30F && shape_.vector_bits < 32;
  header.centre_weight = has_centre ? simd::dot(point, centre(), dims()) / centre_squared_norm_ : 0;
  simd::subtract(point, header.centre_weight, centre(), dims(), scratch);
  header.scale = simd::quantize(scratch, dims(), shape_.vector_bits,
                                record.mutable_bytes() + kRecordHeaderBytes);
  header.error = std::sqrt(subtract(point, record, scratch));
  header.squared_norm = simd::dot(point, point, dims());
}

}  // namespace pgdisk
