#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/backends/kernel.h"
#include "engine/graph/graph.h"

namespace boxcar {

/// Does work in the order given, perhaps later. Used by the thread that opened it. As it stands it
/// does everything at once, in host memory.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Has `write` fill a host view of `target`'s type, which then becomes `target`'s contents.
  virtual void upload(const TensorView& target,
                      const std::function<void(const TensorView&)>& write) {
    write(target);
  }
  virtual void run(const Step& step, const Operands& operands) { step.run(operands); }
  /// Waits for all that came before, and returns a plain copy.
  virtual Tensor download(const TensorView& source);
  /// Waits for all that came before.
  virtual void finish() {}
};

/// Somewhere to run graphs. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The layout of a graph's input. Constants are plain.
  virtual Layout layout_for(const TensorType& /*type*/) const { return Layout::kPlain; }
  /// Sets the layouts of the signature's outputs, which come plain.
  virtual void choose_layouts(const Op& /*op*/, Signature& /*signature*/) const {}
  /// Whether its Conv and Linear can end with this activation.
  virtual bool fuses(Activation activation) const = 0;

  /// A kernel for each node. It lets go of the constants that only its packed copies are needed
  /// of.
  virtual std::vector<Kernel> compile(Graph& graph, int threads) const = 0;

  virtual Buffer allocate(size_t bytes) const { return Buffer::allocate(bytes); }
  /// A constant's elements in the backend's memory.
  virtual Buffer place(const Tensor& constant) const { return constant.buffer(); }
  virtual std::unique_ptr<Queue> open_queue(int /*threads*/) const {
    return std::make_unique<Queue>();
  }
};

/// Runs one operator on plain host tensors, each in memory of its own, and returns plain results.
/// `multiply_adds` is as in Operands.
std::vector<Tensor> evaluate(const Backend& backend, const Op& op,
                             const std::vector<Tensor>& inputs, int threads = 1,
                             std::atomic<int64_t>* multiply_adds = nullptr);

}  // namespace boxcar
