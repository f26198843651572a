#include <algorithm>
#include <vector>

#include "base/id_table.h"
#include "build/patcher.h"
#include "build/stages.h"
#include "graph/prune.h"

namespace pgdisk {
namespace {

constexpr size_t kNodesPerTask = 128;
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
  uint32_t successor;  // in `points`; kNoId for a node that is linked already
  bool is_changed = true;
};

struct Batch {
  uint32_t end_node = 0;
  std::vector<Node> nodes;
  std::vector<uint32_t> references;  // to `points`
  Points points;
  UnsetBytes records;
  UnsetBytes stored;  // in a merge: the linked nodes' records as they were read
};

struct Scratch {
  Scratch(const Shape& shape, float alpha)
      : point(shape.dims),
        difference(shape.dims),
        toward(shape.dims),
        away(shape.dims),
        patcher(shape, alpha) {}

  simd::Aligned<float> point;
  simd::Aligned<float> difference;
  Offsets toward;  // from the candidates to the node
  Offsets away;
  Pruner pruner;
  Patcher patcher;
  std::vector<NewEdge> offers;
};

class SecondPass {
 public:
  SecondPass(BuildContext& build, const Clusters& clusters, const Spool& edges,
             BackEdges& back_edges, Numbering numbering, LinkedNodes* linked)
      : build_(build),
        shape_(build.shape()),
        clusters_(clusters),
        edges_(edges),
        back_edges_(back_edges),
        numbering_(numbering),
        linked_(linked),
        graphs_(clusters.graphs),
        new_nodes_(clusters.new_nodes) {
    take_new_node();
  }

  void run(FunctionRef<void(Record)> add) {
    std::vector<Scratch> scratch(build_.workers.thread_count(), Scratch(shape_, alpha()));
    const auto compute = [&](Batch& batch, size_t task, size_t thread) {
      const size_t first = task * kNodesPerTask;
      const size_t end = std::min(first + kNodesPerTask, batch.nodes.size());
      if (linked_ != nullptr) scratch[thread].patcher.forget_edges();
      for (size_t i = first; i < end; ++i) {
        if (!is_new(batch, i)) scratch[thread].patcher.count_edges(stored(batch, i));
      }
      for (size_t i = first; i < end; ++i) make_record(batch, i, scratch[thread]);
    };
    const auto save = [&](Batch& batch) {
      std::vector<LinkedNodes::Revision> revisions;
      for (size_t i = 0; i < batch.nodes.size(); ++i) {
        if (is_new(batch, i)) {
          add(record(batch, i));
        } else if (batch.nodes[i].is_changed) {
          revisions.push_back({stored(batch, i), record(batch, i)});
        }
      }
      if (!revisions.empty()) linked_->write(revisions);
      build_.report(CORE_PHASE_WRITE, batch.end_node, clusters_.node_count);
    };
    build_.pipeline(
        Batch{0, {}, {}, Points(shape_), {}, {}}, [&](Batch& batch) { return load(batch); },
        compute, save);
  }

 private:
  float alpha() const { return static_cast<float>(build_.options.alpha); }
  static bool is_new(const Batch& batch, size_t i) { return batch.nodes[i].successor != kNoId; }
  static Record point_of(const Batch& batch, size_t i) {
    return batch.points[batch.references[batch.nodes[i].start]];
  }
  MutableRecord record(Batch& batch, size_t i) const {
    return {&batch.records[i * shape_.slot_bytes], shape_};
  }
  MutableRecord stored(Batch& batch, size_t i) const {
    return {&batch.stored[i * shape_.slot_bytes], shape_};
  }

  void take_new_node() {
    if (!new_nodes_.next(next_new_)) next_new_ = kNoId;
  }

  size_t load(Batch& batch) {
    // A batch has a share for points and one for records, since each keeps its largest size.
    const size_t share = build_.working_memory() * 3 / 8;
    const size_t most_points = share * 3 / 4 / (batch.points.stride() + IdTable::kBytesPerId);
    const size_t bytes_per_node = size_t{shape_.slot_bytes} * (linked_ != nullptr ? 2 : 1) +
                                  size_t{4} * shape_.max_degree * sizeof(uint32_t);
    const size_t most_nodes = std::min(share / 4 / bytes_per_node,
                                       kNodesPerThreadAndBatch * build_.workers.thread_count());

    batch.nodes.clear();
    batch.references.clear();
    table_.clear();
    wanted_.clear();
    for (; next_ < clusters_.node_count && batch.nodes.size() < most_nodes &&
           table_.size() < most_points;
         ++next_) {
      add_node(batch, next_targets());
    }
    batch.end_node = next_;

    load_points(batch.points);
    batch.records.resize(batch.nodes.size() * shape_.slot_bytes);
    if (linked_ != nullptr) load_linked_nodes(batch);
    return divide_up(batch.nodes.size(), kNodesPerTask);
  }

  // Those that the first pass chose for node next_.
  std::span<const uint32_t> next_targets() {
    targets_.clear();
    for (size_t i = 0; i < shape_.max_degree; ++i) {
      if (uint32_t target = kNoId; edges_.next(target) && target != kNoId)
        targets_.push_back(target);
    }
    return targets_;
  }

  void load_linked_nodes(Batch& batch) {
    batch.stored.resize(batch.records.size());
    std::vector<MutableRecord> records;
    for (size_t i = 0; i < batch.nodes.size(); ++i) {
      if (is_new(batch, i)) continue;
      records.emplace_back(stored(batch, i)).header().id = point_of(batch, i).id();
    }
    linked_->read(records);
  }

  // The new nodes of a graph form a ring. This gives the one after node next_, if that is new.
  uint32_t next_on_ring() {
    if (next_ == graph_.end_node()) {
      graphs_.next(graph_);
      first_new_ = next_new_;
    }
    if (next_ != next_new_) return kNoId;
    take_new_node();
    return next_new_ < graph_.end_node() ? next_new_ : first_new_;
  }

  void add_node(Batch& batch, std::span<const uint32_t> targets) {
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
    const uint32_t successor = next_on_ring();
    if (successor == kNoId && offers.empty() && targets.empty()) return;
    refer(next_);
    if (successor != kNoId) refer(successor);
    for (const Ranked offer : offers) {
      if (BackEdges::is_vital(offer) && candidates() <= shape_.max_degree / 4) refer(offer.tag());
    }
    const uint16_t pinned = candidates();
    for (const Ranked offer : offers) refer(offer.tag());
    const uint16_t offered = candidates();
    for (const uint32_t target : targets) refer(target);
    batch.nodes.push_back({static_cast<uint32_t>(start), pinned, offered, candidates(),
                           successor == kNoId ? kNoId : table_.find(successor)});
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
        Id& id = points.edit(wanted_[i].position).header().id;
        if (id == kNoId) id = numbering_.first_node + wanted_[i].number;
      }
      if (spool.is_in_file()) build_.yield();
    }
  }

  void make_record(Batch& batch, size_t i, Scratch& scratch) const {
    const Codec& codec = build_.codec;
    const Node node = batch.nodes[i];
    const Record point = point_of(batch, i);
    const std::span<const uint32_t> candidates(batch.references.data() + node.start + 1,
                                               node.candidates);

    codec.decode(point, scratch.point.data());
    scratch.toward.clear();
    for (size_t at = 0; at < candidates.size(); ++at) {
      if (at + 2 < candidates.size()) batch.points.touch(candidates[at + 2]);
      scratch.toward.add(scratch.difference.data(),
                         codec.subtract(scratch.point.data(), batch.points[candidates[at]],
                                        scratch.difference.data()));
    }

    const MutableRecord out = record(batch, i);
    if (keeps_edges(point)) {
      std::memcpy(out.mutable_bytes(), stored(batch, i).bytes(), shape_.slot_bytes);
      scratch.away.clear();
      scratch.offers.clear();
      for (size_t at = 0; at < candidates.size(); ++at)
        scratch.away.add_reversed(scratch.toward[at]);
      for (size_t at = 0; at < candidates.size(); ++at) {
        const Record target = batch.points[candidates[at]];
        scratch.offers.push_back({target.id(), scratch.away[at], target.header().squared_norm});
      }
      batch.nodes[i].is_changed = scratch.patcher.patch(codec, out, scratch.offers, node.pinned);
      return;
    }

    std::memset(out.mutable_bytes(), 0, shape_.slot_bytes);
    std::memcpy(out.mutable_bytes(), point.bytes(), shape_.edges_offset());
    if (is_new(batch, i)) out.header().successor = batch.points[node.successor].id();
    out.header().next = numbering_.list_id(point.header().next);
    const auto add_edge = [&](size_t at) {
      const Record target = batch.points[candidates[at]];
      scratch.away.clear();
      codec.set_edge(out, out.degree(), target.id(), scratch.away.add_reversed(scratch.toward[at]),
                     target.header().squared_norm);
    };
    if (candidates.size() <= shape_.max_degree) {
      for (size_t at = 0; at < candidates.size(); ++at) add_edge(at);
      return;
    }
    for (const uint32_t at : scratch.pruner.prune(scratch.toward, node.pinned, shape_.max_degree,
                                                  alpha(), node.offered)) {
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
  SpoolReader<uint32_t> edges_;
  BackEdges& back_edges_;
  Numbering numbering_;
  LinkedNodes* linked_;

  SpoolReader<GraphExtent> graphs_;
  GraphExtent graph_{};
  uint32_t next_ = 0;
  SpoolReader<uint32_t> new_nodes_;
  uint32_t next_new_ = kNoId;
  uint32_t first_new_ = kNoId;  // of the graph
  IdTable table_;               // node numbers to positions
  std::vector<Wanted> wanted_;
  std::vector<uint32_t> targets_;
};

}  // namespace

void write_nodes(BuildContext& build, const Clusters& clusters, const Spool& edges,
                 BackEdges& back_edges, Numbering numbering, FunctionRef<void(Record)> add,
                 LinkedNodes* linked) {
  SecondPass(build, clusters, edges, back_edges, numbering, linked).run(add);
}

}  // namespace pgdisk
