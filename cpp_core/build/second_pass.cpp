#include <algorithm>
#include <vector>

#include "base/id_table.h"
#include "build/stages.h"
#include "graph/prune.h"

namespace pgdisk {
namespace {

constexpr size_t kNodesPerTask = 64;
constexpr size_t kNodesPerThreadAndBatch = 4096;
constexpr size_t kPointsAhead = 8;
// Reading over a gap this short in a file costs less than another call.
constexpr size_t kLongestGapBytes = size_t{8} << 10;
constexpr size_t kLongestReadBytes = size_t{256} << 10;

struct Node {
  uint32_t start;  // in the batch's `references`: itself, then its candidates
                   // Each of these counts includes the one before.
  uint16_t pinned;
  uint16_t offered;
  uint16_t candidates;
  uint32_t successor;
};

struct Batch {
  uint32_t first_node = 0;
  std::vector<Node> nodes;
  std::vector<uint32_t> references;  // to `points`
  Points points;                     // their ids are node numbers
  std::vector<uint8_t> records;
};

struct Scratch {
  explicit Scratch(size_t dims) : point(dims), difference(dims), toward(dims), away(dims) {}

  simd::Aligned<float> point;
  simd::Aligned<float> difference;
  Offsets toward;  // from the candidates to the node
  Offsets away;
  Pruner pruner;
};

class SecondPass {
 public:
  SecondPass(BuildContext& build, const Clusters& clusters, const Spool& edges,
             BackEdges& back_edges, Numbering numbering)
      : build_(build),
        shape_(build.shape()),
        clusters_(clusters),
        edges_(edges),
        back_edges_(back_edges),
        numbering_(numbering),
        graphs_(clusters.graphs) {}

  void run(PageWriter& writer) {
    std::vector<Scratch> scratch(build_.workers.thread_count(), Scratch(shape_.dims));
    const auto compute = [&](Batch& batch, size_t task, size_t thread) {
      const size_t end = std::min((task + 1) * kNodesPerTask, batch.nodes.size());
      for (size_t i = task * kNodesPerTask; i < end; ++i) make_record(batch, i, scratch[thread]);
    };
    const auto save = [&](Batch& batch) {
      for (size_t i = 0; i < batch.nodes.size(); ++i) writer.add(record(batch, i));
      build_.report(CORE_PHASE_WRITE, batch.first_node + batch.nodes.size(), clusters_.node_count);
    };
    build_.pipeline(
        Batch{0, {}, {}, Points(shape_), {}}, [&](Batch& batch) { return load(batch); }, compute,
        save);
  }

 private:
  MutableRecord record(Batch& batch, size_t i) const {
    return {&batch.records[i * shape_.slot_bytes], shape_};
  }

  size_t load(Batch& batch) {
    // A batch has a share for points and one for records, since each keeps its largest size.
    const size_t share = build_.working_memory() * 3 / 8;
    const size_t most_points = share * 3 / 4 / (batch.points.stride() + IdTable::kBytesPerId);
    const size_t bytes_per_node =
        shape_.slot_bytes + size_t{4} * shape_.max_degree * sizeof(uint32_t);
    const size_t most_nodes = std::min({share / 4 / bytes_per_node,
                                        kNodesPerThreadAndBatch * build_.workers.thread_count(),
                                        size_t{clusters_.node_count - next_}});

    batch.first_node = next_;
    batch.nodes.clear();
    batch.references.clear();
    table_.clear();
    wanted_.clear();
    targets_.resize(most_nodes * shape_.max_degree);
    edges_.read(uint64_t{next_} * shape_.max_degree * sizeof(uint32_t), targets_.data(),
                targets_.size() * sizeof(uint32_t));
    for (; batch.nodes.size() < most_nodes && table_.size() < most_points; ++next_) add_node(batch);

    load_points(batch.points);
    batch.records.resize(batch.nodes.size() * shape_.slot_bytes);
    return divide_up(batch.nodes.size(), kNodesPerTask);
  }

  void add_node(Batch& batch) {
    const size_t start = batch.references.size();
    const auto refer = [&](uint32_t number) {
      uint32_t position = table_.find(number);
      if (position == IdTable::kAbsent) {
        position = table_.size();
        table_.insert(number);
        wanted_.push_back({number, position, kNoId});
      }
      if (std::exchange(wanted_[position].last_user, next_) != next_) {
        batch.references.push_back(position);
      }
    };
    const auto candidates = [&] {
      return static_cast<uint16_t>(batch.references.size() - start - 1);
    };

    const std::span<const Ranked> offers = back_edges_.offers_to(next_);
    if (next_ == graph_.end_node()) graphs_.next(graph_);
    const uint32_t successor = next_ + 1 == graph_.end_node() ? graph_.first_node : next_ + 1;
    refer(next_);
    refer(successor);
    for (const Ranked offer : offers) {
      if (BackEdges::is_vital(offer) && candidates() <= shape_.max_degree / 4) refer(offer.tag());
    }
    const uint16_t pinned = candidates();
    for (const Ranked offer : offers) refer(offer.tag());
    const uint16_t offered = candidates();
    for (const uint32_t target :
         std::span(targets_).subspan(batch.nodes.size() * shape_.max_degree, shape_.max_degree)) {
      if (target != kNoId) refer(target);
    }
    batch.nodes.push_back({static_cast<uint32_t>(start), pinned, offered, candidates(), successor});
  }

  void load_points(Points& points) {
    const Spool& spool = clusters_.points;
    points.resize(wanted_.size());
    if (spool.is_in_file()) std::ranges::sort(wanted_, {}, &Wanted::number);
    const size_t longest_gap = spool.is_in_file() ? kLongestGapBytes / points.stride() + 1 : 0;
    Points run(shape_);
    for (size_t first = 0, end = 0; first < wanted_.size(); first = end) {
      const uint32_t base = wanted_[first].number;
      for (end = first + 1; end < wanted_.size() &&
                            wanted_[end].number - wanted_[end - 1].number <= longest_gap &&
                            (wanted_[end].number - base) * points.stride() < kLongestReadBytes;) {
        ++end;
      }
      if (end == first + 1) {
        const Wanted later = wanted_[std::min(first + kPointsAhead, wanted_.size() - 1)];
        spool.touch(uint64_t{later.number} * points.stride(), points.stride());
        points.load(spool, base, 1, wanted_[first].position);
      } else {
        const size_t count = wanted_[end - 1].number - base + 1;
        run.resize(std::max(run.size(), count));
        run.load(spool, base, count);
        for (size_t i = first; i < end; ++i) {
          points.set(wanted_[i].position, run[wanted_[i].number - base]);
        }
      }
      for (size_t i = first; i < end; ++i) {
        points.edit(wanted_[i].position).header().id = wanted_[i].number;
      }
      if (spool.is_in_file()) build_.yield();
    }
  }

  void make_record(Batch& batch, size_t i, Scratch& scratch) const {
    const Codec& codec = build_.codec;
    const Node node = batch.nodes[i];
    const Record point = batch.points[batch.references[node.start]];
    const std::span<const uint32_t> candidates(batch.references.data() + node.start + 1,
                                               node.candidates);

    const MutableRecord out = record(batch, i);
    std::memset(out.mutable_bytes(), 0, shape_.slot_bytes);
    std::memcpy(out.mutable_bytes(), point.bytes(), shape_.edges_offset());
    out.header().id = numbering_.first_node + point.id();
    out.header().successor = numbering_.first_node + node.successor;
    out.header().next = numbering_.list_id(point.header().next);

    codec.decode(point, scratch.point.data());
    scratch.toward.clear();
    for (size_t at = 0; at < candidates.size(); ++at) {
      if (at + 2 < candidates.size()) batch.points.touch(candidates[at + 2]);
      scratch.toward.add(scratch.difference.data(),
                         codec.subtract(scratch.point.data(), batch.points[candidates[at]],
                                        scratch.difference.data()));
    }
    const auto add_edge = [&](size_t at) {
      const Record target = batch.points[candidates[at]];
      scratch.away.clear();
      codec.set_edge(out, out.degree(), numbering_.first_node + target.id(),
                     scratch.away.add_reversed(scratch.toward[at]), target.header().squared_norm);
    };
    if (candidates.size() <= shape_.max_degree) {
      for (size_t at = 0; at < candidates.size(); ++at) add_edge(at);
      return;
    }
    for (const uint32_t at :
         scratch.pruner.prune(scratch.toward, node.pinned, shape_.max_degree,
                              static_cast<float>(build_.options.alpha), node.offered)) {
      add_edge(at);
    }
  }

  struct Wanted {
    uint32_t number;
    uint32_t position;  // in the batch's points
    uint32_t last_user;
  };

  BuildContext& build_;
  const Shape& shape_;
  const Clusters& clusters_;
  const Spool& edges_;
  BackEdges& back_edges_;
  Numbering numbering_;

  SpoolReader<GraphExtent> graphs_;
  GraphExtent graph_{};
  uint32_t next_ = 0;
  IdTable table_;  // node numbers to positions
  std::vector<Wanted> wanted_;
  std::vector<uint32_t> targets_;
};

}  // namespace

void write_nodes(BuildContext& build, const Clusters& clusters, const Spool& edges,
                 BackEdges& back_edges, Numbering numbering, PageWriter& writer) {
  SecondPass(build, clusters, edges, back_edges, numbering).run(writer);
}

}  // namespace pgdisk
