#include "layout/codec.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "base/random.h"

namespace pgdisk {
namespace {

constexpr size_t kCachedCodecs = 64;
// A page of a later centre holds the block of the page before it, and then so many values.
constexpr size_t kValuesPerCentrePage = (kPageBodyBytes - sizeof(uint32_t)) / sizeof(float);

// The centre, then the centroids.
size_t stored_bytes(const Shape& shape) {
  return shape.dims * sizeof(float) + shape.codebook().bytes();
}

}  // namespace

Codec::Codec(const Shape& shape) : Codec(shape, Codebook::untrained(shape.codebook())) {}

Codec::Codec(const Shape& shape, Codebook codebook)
    : shape_(shape),
      row_code_(shape.choose_row_code()),
      space_(std::make_shared<Space>(shape.metric, static_cast<CoreElement>(shape.element),
                                     shape.source_dims)) {
  set_codebook(std::move(codebook));
  set_centre(std::vector<float>(dims()).data());
}

uint32_t Codec::block_count(const Shape& shape) {
  return divide_up(stored_bytes(shape), kPageBodyBytes);
}

// The key is a hash of the contents, so no entry can be stale.
Codec Codec::load(Pages& pages, const Metapage& meta) {
  static std::unordered_map<uint64_t, Codec> cache;
  if (const auto found = cache.find(meta.codec_hash);
      found != cache.end() && found->second.shape() == meta.shape &&
      found->second.row_code_.bits == meta.row_code_bits &&
      found->second.centres().size() == meta.later_centres + size_t{1}) {
    return found->second;
  }
  const Codec codec = read(pages, meta);
  if (cache.size() >= kCachedCodecs) cache.erase(cache.begin());
  return cache.insert_or_assign(meta.codec_hash, codec).first->second;
}

Codec Codec::read(Pages& pages, const Metapage& meta) {
  std::vector<uint8_t> bytes(block_count(meta.shape) * kPageBodyBytes);
  for (uint32_t page = 0; page < block_count(meta.shape); ++page) {
    const PageLock lock(pages, kMetaBlock + 1 + page, Access::kRead);
    std::memcpy(&bytes[page * kPageBodyBytes], lock.bytes() + kPageBodyOffset, kPageBodyBytes);
  }
  const uint8_t* centroids = &bytes[meta.shape.dims * sizeof(float)];
  Codebook codebook(meta.shape.codebook(), {centroids, centroids + meta.shape.codebook().bytes()},
                    meta.codebook_gain);
  Codec codec(meta.shape, std::move(codebook));
  codec.row_code_.bits = meta.row_code_bits;
  if (meta.has_centre != 0) codec.set_centre(reinterpret_cast<const float*>(bytes.data()));
  codec.read_later_centres(pages, meta);
  if (codec.hash(meta) != meta.codec_hash) {
    throw Damage(kMetaBlock, "wrong checksum of the parameters and the codec");
  }
  return codec;
}

size_t Codec::pages_per_centre() const { return divide_up(dims(), kValuesPerCentrePage); }

std::vector<uint8_t> Codec::centre_page(size_t number, size_t page, uint32_t previous_block) const {
  const size_t first = page * kValuesPerCentrePage;
  const size_t bytes = std::min(kValuesPerCentrePage, dims() - first) * sizeof(float);
  std::vector<uint8_t> body(sizeof previous_block + bytes);
  store_unaligned(previous_block, body.data());
  std::memcpy(&body[sizeof previous_block], centres()[number].values() + first, bytes);
  return body;
}

void Codec::read_later_centres(Pages& pages, const Metapage& meta) {
  const size_t pages_each = pages_per_centre();
  std::vector<float> values(meta.later_centres * dims());
  uint32_t block = meta.last_centre_block;
  for (size_t page = meta.later_centres * pages_each; page-- > 0;) {
    const PageLock lock(pages, block, Access::kRead);
    if (kind_of(lock.bytes()) != PageKind::kCentre) throw Damage(block, "no page of a centre");
    const uint8_t* body = lock.bytes() + kPageBodyOffset;
    const size_t first = page % pages_each * kValuesPerCentrePage;
    std::memcpy(&values[page / pages_each * dims() + first], body + sizeof block,
                std::min(kValuesPerCentrePage, dims() - first) * sizeof(float));
    block = load_unaligned<uint32_t>(body);
  }
  auto centres = std::make_shared<Centres>(*centres_);
  for (size_t at = 0; at < values.size(); at += dims()) centres->add(&values[at], dims());
  centres_ = std::move(centres);
}

void Codec::set_centre(const float* centre) {
  centres_ = std::make_shared<Centres>();
  add_centre(centre);
}

void Codec::add_centre(const float* centre) {
  auto centres = std::make_shared<Centres>(*centres_);
  centres->add(centre, dims());
  centres_ = std::move(centres);
}

void Codec::set_codebook(Codebook codebook) {
  codebook_ = std::make_shared<Codebook>(std::move(codebook));
}

std::vector<uint8_t> Codec::serialize() const {
  std::vector<uint8_t> bytes(stored_bytes(shape_));
  std::memcpy(bytes.data(), centres()[1].values(), dims() * sizeof(float));
  std::memcpy(&bytes[dims() * sizeof(float)], codebook_->centroids().data(),
              codebook_->centroids().size());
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
  uint64_t hash = hash_bytes(serialize(), hash_bytes(parameters)) + meta.row_code_bits;
  for (size_t number = 2; number <= centres().size(); ++number) {
    const auto* values = reinterpret_cast<const uint8_t*>(centres()[number].values());
    hash = hash_bytes({values, dims() * sizeof(float)}, hash);
  }
  return hash;
}

// Taking out the best multiple of the centre, not the centre itself, means that a centre which
// no longer suits the data does no harm.
void Codec::store(const float* point, MutableRecord record, float* scratch) const {
  const bool is_rounded = shape_.vector_bits < 32;
  if (!is_rounded) std::copy_n(point, dims(), scratch);
  store(point, is_rounded ? centres().fit(point, scratch) : Centres::Fit{{0, 0}, 1}, record,
        scratch);
}

// `scratch` holds the residual that `fit` left.
void Codec::store(const float* point, Centres::Fit fit, MutableRecord record,
                  float* scratch) const {
  RecordHeader& header = record.header();
  header.centre = fit.number;
  header.centre_weight = fit.weight;
  header.scale = simd::quantize(scratch, dims(), shape_.vector_bits,
                                record.mutable_bytes() + kRecordHeaderBytes);
  header.error = std::sqrt(subtract(point, record, scratch));
  header.squared_norm = simd::dot(point, point, dims());
}

bool Codec::has_point(Record record, const float* point, Record image) const {
  const uint8_t centre = record.header().centre;
  if (centre == image.header().centre) return record.has_same_vector(image);
  if (record.header().squared_norm != image.header().squared_norm) return false;

  std::vector<float> scratch(dims());
  const Centre::Split split = centres()[centre].split(point, scratch.data());
  if (split.weight != record.header().centre_weight) return false;
  RecordBuffer other(shape_);
  other.record().set_key(image.key());
  store(point, {split, centre}, other.record(), scratch.data());
  return record.has_same_vector(other.record());
}

void Codec::encode_row(Record record, std::vector<float>& scratch, uint8_t* code) const {
  scratch.resize(3 * dims());
  decode(record, scratch.data());
  pgdisk::encode_row(row_code_, centres(), scratch.data(), record.header().error, &scratch[dims()],
                     code);
}

}  // namespace pgdisk
