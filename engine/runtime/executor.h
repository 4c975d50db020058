#pragma once

#include <concepts>
#include <functional>
#include <vector>

#include "engine/runtime/arena.h"
#include "engine/runtime/compiled_model.h"
#include "engine/runtime/profiler.h"

namespace boxcar {

/// Fills a graph input, in the layout that the view states.
class WriteInput {
 public:
  /// `write` gets a view of host memory.
  template <std::invocable<const TensorView&> Write>
  WriteInput(Write write)
      : write_([write = std::move(write)](Queue& queue, const TensorView& input) {
          queue.upload(input, write);
        }) {}
  /// `write` gets the input itself, in the backend's memory.
  template <std::invocable<Queue&, const TensorView&> Write>
  WriteInput(Write write) : write_(std::move(write)) {}

  void operator()(Queue& queue, const TensorView& input) const { write_(queue, input); }

 private:
  std::function<void(Queue&, const TensorView&)> write_;
};

/// Runs one of the model's plans in `arena`, and returns plain copies of its outputs.
std::vector<Tensor> execute(const CompiledModel& model, const Plan& plan,
                            const std::vector<WriteInput>& inputs, Arena& arena,
                            Profiler* profiler = nullptr);

}  // namespace boxcar
