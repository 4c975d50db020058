#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/backends/backend.h"
#include "engine/base/lru_cache.h"
#include "engine/graph/graph.h"
#include "engine/runtime/profiler.h"

namespace boxcar {

/// All that is worked out once for a set of input shapes and a thread count. Immutable.
struct Plan {
  int threads = 1;
  size_t arena_bytes = 0;
  // For each value.
  Types types;
  std::vector<size_t> offsets;
  // For each node.
  std::vector<Step> steps;
  std::vector<size_t> scratch_offsets;
};

/// An optimised graph with its kernels and packed weights. Thread-safe; workers and shapes share
/// one.
class CompiledModel {
 public:
  static constexpr size_t kMostPlans = 64;

  CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, int threads);

  /// Valid while this model lives. The most recent kMostPlans are kept.
  std::shared_ptr<const Plan> plan(const std::vector<Shape>& input_shapes, int threads) const;
  size_t cached_plans() const { return plans_.size(); }

  const Graph& graph() const { return graph_; }
  const Backend& backend() const { return *backend_; }

  /// Where a value is during a run. Null for a constant that only exists packed.
  void* address(ValueId id, const Plan& plan, std::byte* arena) const {
    return in_arena_[id] ? arena + plan.offsets[id] : constants_[id].data();
  }

  OperatorInfo describe_step(const Plan& plan, size_t index) const;

 private:
  Plan make_plan(const std::vector<Shape>& input_shapes, int threads) const;

  Graph graph_;
  std::shared_ptr<const Backend> backend_;
  std::vector<Kernel> kernels_;
  std::vector<Buffer> constants_;
  std::vector<bool> in_arena_;
  mutable LruCache<std::pair<std::vector<Shape>, int>, std::shared_ptr<const Plan>> plans_{
      kMostPlans};
};

/// The types of a node's inputs and outputs under a plan.
Signature signature_of(const Node& node, const Plan& plan);

}  // namespace boxcar
