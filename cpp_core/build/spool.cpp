#include "build/spool.h"

#include <algorithm>

#include "base/failure.h"
#include "simd/touch.h"

namespace pgdisk {

void SpoolSpace::discard_all() {
  for (Spool* spool : spools_) spool->discard();
}

Spool::~Spool() {
  drop_chunks();
  space_.spools_.erase(this);
}

void Spool::drop_chunks() {
  space_.used_ -= chunks_.size() * kChunkBytes;
  chunks_.clear();
  room_ = 0;
}

void Spool::append_across_chunks(const uint8_t* data, size_t bytes) {
  while (bytes > 0) {
    if (room_ == 0) {
      if (!space_.has_spilled_ && space_.used_ + kChunkBytes > space_.allowance_) {
        space_.has_spilled_ = true;
        for (Spool* spool : space_.spools_) spool->rest();
      }
      rest();
      chunks_.push_back(std::make_unique_for_overwrite<Chunk>());
      space_.used_ += kChunkBytes;
      room_ = kChunkBytes;
    }
    const size_t part = std::min(bytes, room_);
    append(data, part);
    data += part;
    bytes -= part;
  }
}

void Spool::rest() {
  if (!space_.has_spilled_) return;
  const CoreBuildHost& host = space_.host_;
  for (const auto& chunk : chunks_) {
    const size_t bytes = std::min<uint64_t>(kChunkBytes, size_ - in_file_);
    call_host(host.guard, [&] {
      if (file_ < 0) file_ = host.spill_create(host.context);
      host.spill_write(host.context, file_, in_file_, chunk->data(), bytes);
    });
    in_file_ += bytes;
  }
  drop_chunks();
}

void Spool::read(uint64_t offset, void* data, size_t bytes) const {
  auto* out = static_cast<uint8_t*>(data);
  while (bytes > 0) {
    size_t part = 0;
    if (offset < in_file_) {
      part = std::min<uint64_t>(bytes, in_file_ - offset);
      const CoreBuildHost& host = space_.host_;
      call_host(host.guard, [&] { host.spill_read(host.context, file_, offset, out, part); });
    } else {
      const size_t within = (offset - in_file_) % kChunkBytes;
      part = std::min(bytes, kChunkBytes - within);
      std::memcpy(out, chunks_.at((offset - in_file_) / kChunkBytes)->data() + within, part);
    }
    out += part;
    offset += part;
    bytes -= part;
  }
}

void Spool::touch(uint64_t offset, size_t bytes) const {
  if (is_in_file()) return;
  const size_t within = offset % kChunkBytes;
  simd::touch(chunks_[offset / kChunkBytes]->data() + within,
              std::min(bytes, kChunkBytes - within));
}

void Spool::discard() {
  drop_chunks();
  const CoreBuildHost& host = space_.host_;
  if (file_ >= 0) call_host(host.guard, [&] { host.spill_remove(host.context, file_); });
  file_ = -1;
  size_ = in_file_ = 0;
}

}  // namespace pgdisk
