#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "engine/backends/backend.h"
#include "engine/base/lru_cache.h"
#include "engine/runtime/plan.h"
#include "engine/runtime/profiler.h"

namespace boxcar {

/// An optimised graph with its kernels and packed weights. Thread-safe; workers and shapes share
/// one.
class CompiledModel {
 public:
  static constexpr size_t kMostPlans = 64;
  /// A device's graphs are lost with their plan.
  static constexpr size_t kMostDevicePlans = 256;

  CompiledModel(Graph graph, std::shared_ptr<const Backend> backend, int threads);

  /// Valid while this model lives. The most recent are kept.
  std::shared_ptr<const Plan> plan(const std::vector<Shape>& input_shapes, int threads,
                                   size_t outputs = kAllOutputs) const;
  size_t cached_plans() const { return plans_.size(); }

  const Graph& graph() const { return graph_; }
  const Backend& backend() const { return *backend_; }
  /// Null for one that only exists packed.
  void* constant(ValueId id) const { return constants_[id].data(); }

  /// Chooses how a node's outputs are stored, and prepares its kernel. A step whose outputs are all
  /// empty does nothing.
  Step prepare(size_t node, Signature& signature) const;

  struct Subgraph {
    std::unique_ptr<const CompiledModel> model;
    Plan plan;
  };
  const std::vector<Subgraph>& subgraphs_of(size_t node) const { return subgraphs_.at(node); }

  /// The most that any run so far has held outside its arena.
  size_t heap_bytes() const { return heap_bytes_; }
  void note_heap_bytes(size_t bytes) const;

  OperatorInfo describe_step(const Plan& plan, size_t index) const;

 private:
  Graph graph_;
  std::shared_ptr<const Backend> backend_;
  std::vector<Kernel> kernels_;
  std::vector<Buffer> constants_;
  std::map<size_t, std::vector<Subgraph>> subgraphs_;
  mutable std::atomic<size_t> heap_bytes_ = 0;
  mutable LruCache<std::tuple<std::vector<Shape>, int, size_t>, std::shared_ptr<const Plan>> plans_{
      backend_->on_host() ? kMostPlans : kMostDevicePlans};
};

OperatorInfo describe_run(const Node& node, std::string kernel, TensorType output);

}  // namespace boxcar
