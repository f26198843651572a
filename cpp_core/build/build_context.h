// What the stages of a build share: the host, the memory budget, the threads and the spools.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/failure.h"
#include "build/points.h"
#include "build/spool.h"
#include "build/workers.h"
#include "layout/codec.h"

namespace pgdisk {

class BuildContext {
 public:
  BuildContext(const CoreBuildHost& build_host, const CoreOptions& build_options,
               size_t memory_bytes, size_t threads)
      : BuildContext(build_host, build_options, Codec(Shape::choose(build_options)), memory_bytes,
                     threads) {}
  // For a merge, which takes the codec of its index.
  BuildContext(const CoreBuildHost& build_host, const CoreOptions& build_options, Codec index_codec,
               size_t memory_bytes, size_t threads)
      : host(build_host),
        options(build_options),
        codec(std::move(index_codec)),
        memory_(std::max(memory_bytes, kLeastMemory)),
        spools(host, memory_ / 2),
        workers(std::clamp<size_t>(threads, 1, 1 + memory_ / kMemoryPerThread)) {}

  const Shape& shape() const { return codec.shape(); }

  // For a stage's batches. The spools may spill at any moment, which only frees memory. The rest
  // of the budget is for the allocator's gaps between batches of changing size.
  size_t working_memory() const { return memory_ / 8 * (spools.has_spilled() ? 5 : 3); }

  void yield() const {
    call_host(host.guard, [&] { host.yield(host.context); });
  }
  void report(CoreBuildPhase phase, uint64_t done, uint64_t total) const {
    call_host(host.guard, [&] { host.report_progress(host.context, phase, done, total); });
  }

  void run(size_t tasks, Workers::Task task) {
    Workers::Job(workers, tasks, std::move(task)).finish([&] { yield(); });
  }

  // Runs a stage in batches, two at a time: while the workers compute one, this thread saves the
  // one before and loads the one after. `load` returns the number of tasks, and 0 at the end.
  template <class Batch, class Load, class Compute, class Save>
  void pipeline(const Batch& empty, Load load, Compute compute, Save save) {
    std::array<Batch, 2> batches = {empty, empty};
    Batch* current = &batches[0];
    Batch* other = &batches[1];
    bool is_other_unsaved = false;
    for (size_t tasks = load(*current); tasks > 0; std::swap(current, other)) {
      Workers::Job job(workers, tasks, [&compute, current](size_t task, size_t thread) {
        compute(*current, task, thread);
      });
      if (std::exchange(is_other_unsaved, true)) save(*other);
      tasks = load(*other);
      job.finish([&] { yield(); });
      yield();
    }
    if (is_other_unsaved) save(*other);
  }

  const CoreBuildHost host;
  const CoreOptions options;
  Codec codec;

 private:
  static constexpr size_t kLeastMemory = size_t{16} << 20;
  // Each thread has a few megabytes of scratch space outside the batches.
  static constexpr size_t kMemoryPerThread = size_t{16} << 20;

  size_t memory_;

 public:
  SpoolSpace spools;
  Workers workers;
};

}  // namespace pgdisk
