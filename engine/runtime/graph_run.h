#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "engine/runtime/compiled_model.h"

namespace boxcar {

/// What a run shares with those of its subgraphs. The limits stop a graph that would never end.
struct RunState {
  static constexpr size_t kMostHeapBytes = size_t{4} << 30U;
  static constexpr int64_t kMostRounds = 1'000'000;
  static constexpr std::chrono::seconds kLongestLooping{60};

  /// Memory that counts against the limit until its last copy is gone.
  Buffer allocate(size_t bytes);
  /// Before each round of any loop.
  void count_round();

  const Backend& backend;
  Queue& queue;
  int threads = 1;

  size_t heap_limit = kMostHeapBytes;
  size_t heap_bytes = 0;
  size_t most_heap_bytes = 0;
  int64_t rounds = 0;
  std::chrono::steady_clock::time_point first_round;
};

/// One run of one graph.
class GraphRun {
 public:
  GraphRun(const CompiledModel& model, const Plan& plan, std::byte* arena, RunState& state);

  /// In the backend's memory.
  TensorView view(ValueId id);
  /// Gives a subgraph its inputs, which must outlive the run.
  void lend_inputs(std::span<const TensorView> inputs);

  /// Returns plain copies of the outputs.
  std::vector<Tensor> run(Profiler* profiler = nullptr);

 private:
  struct Held {
    TensorView view;
    Buffer memory;  ///< Empty if it is lent, or only on the host so far.
    Tensor host;    ///< A plain copy, if the host has one.
  };

  const TensorType& type_of(ValueId id) const;
  /// Undefined unless the host has it.
  const Tensor& host_copy(ValueId id) const;
  /// Downloads it if need be.
  const Tensor& fetch(ValueId id);
  void hold_on_host(const Node& node, const std::vector<Tensor>& results);

  void run_step(const PlannedStep& planned, Profiler* profiler);
  /// Fills in the rest of `io`, and returns the name of the kernel.
  std::string dispatch(const PlannedStep& planned, Operands& io);
  bool compute_beside_device(const Node& node, const std::vector<TensorView>& inputs,
                             const Types& outputs);
  Step prepare_late(const PlannedStep& planned, Signature signature, Buffer& scratch);
  double direct_work(const Node& node);
  Buffer reusable_memory(const PlannedStep& planned, const Step& step, const TensorType& output);

  const CompiledModel& model_;
  const Plan& plan_;
  std::byte* arena_;
  RunState& state_;
  std::vector<Held> heap_;
};

}  // namespace boxcar
