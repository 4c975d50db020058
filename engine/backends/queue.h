#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/backends/kernel.h"

namespace boxcar {

/// Does work in the order given, perhaps later. Used by the thread that opened it. As it stands it
/// does everything at once, in host memory.
class Queue {
 public:
  /// Waits for its work.
  virtual ~Queue() = default;

  /// Memory for this queue's work, which may be let go before that work is done.
  virtual Buffer allocate(size_t bytes) { return Buffer::allocate(bytes); }
  /// A tensor's elements in such memory.
  virtual Buffer place(const Tensor& tensor) { return tensor.buffer(); }

  /// Has `write` fill a host view of `target`'s shape and layout, which then becomes its contents.
  virtual void upload(const TensorView& target,
                      const std::function<void(const TensorView&)>& write) {
    write(target);
  }
  virtual void run(const Step& step, Operands& io) { step.run(io); }

  /// Steps that never wait, and that do the same whenever they come with the same key.
  struct Routine {
    uint64_t plan = 0;
    const void* arena = nullptr;

    auto operator<=>(const Routine&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  /// Calls `enqueue`, or replays what an earlier call of it did.
  virtual void run(Routine /*routine*/, const std::function<void()>& enqueue) { enqueue(); }

  /// Waits for all that came before, and returns plain copies.
  virtual std::vector<Tensor> download_all(std::span<const TensorView> sources);
  Tensor download(const TensorView& source) { return download_all({&source, 1})[0]; }
  /// Waits for all that came before.
  virtual void finish() {}
};

}  // namespace boxcar
