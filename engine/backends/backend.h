#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/backends/kernel.h"
#include "engine/backends/queue.h"
#include "engine/graph/graph.h"

namespace boxcar {

/// Somewhere to run graphs. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether its memory is the host's. If not, only its queues may touch that.
  virtual bool on_host() const { return true; }

  /// How it stores a graph's input. Constants are plain.
  virtual TensorType input_type(TensorType type) const { return type; }
  /// Sets the layouts and precisions of a node's outputs, which come plain.
  virtual void choose_storage(const Graph& /*graph*/, const Node& /*node*/,
                              Signature& /*signature*/) const {}
  /// Whether its Conv and Linear can end with this activation.
  virtual bool fuses(Activation activation) const = 0;
  /// Whether this Conv can add a residual after its activation.
  virtual bool adds_after_activation(const Conv& /*op*/) const { return false; }
  /// Whether it saves work by Node::live_cells.
  virtual bool skips_cells() const { return false; }
  /// Whether a Concat's inputs and a Split's outputs should lie within the whole, where they can.
  virtual bool shares_parts() const { return false; }
  /// What its layers multiply, where that calls for other passes.
  virtual Precision factors() const { return Precision::kF32; }

  /// A kernel for each node. It lets go of the constants that only its packed copies are needed
  /// of.
  virtual std::vector<Kernel> compile(Graph& graph, int threads) const = 0;

  virtual Buffer allocate(size_t bytes) const { return Buffer::allocate(bytes); }
  /// A constant's elements in the backend's memory.
  virtual Buffer place(const Tensor& constant) const { return constant.buffer(); }
  /// For one run. `kept` is the caller's, starts empty, and holds what the backend would have the
  /// caller's next queue use again.
  virtual std::unique_ptr<Queue> open_queue(int /*threads*/,
                                            std::shared_ptr<void>& /*kept*/) const {
    return std::make_unique<Queue>();
  }
};

/// Runs one operator on plain host tensors, each in memory of its own, and returns plain results.
/// `multiply_adds` is as in Operands.
std::vector<Tensor> evaluate(const Backend& backend, const Op& op,
                             const std::vector<Tensor>& inputs, int threads = 1,
                             std::atomic<int64_t>* multiply_adds = nullptr);

}  // namespace boxcar
