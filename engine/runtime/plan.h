#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/backends/kernel.h"
#include "engine/graph/graph.h"

namespace boxcar {

class CompiledModel;

/// Where a value is during a run.
enum class Place : uint8_t {
  kConstant,  ///< With the model.
  kPlan,      ///< With the plan, since it follows from the inputs' shapes alone.
  kArena,
  kHeap,  ///< In memory of its own, since its shape depends on data.
};

struct PlannedStep : Step {
  size_t node = 0;
  size_t scratch_offset = 0;
  /// Its shapes, and so its Step, are worked out when the run reaches it.
  bool late = false;
  /// The values on the heap that no later step reads.
  ValueIds last_reads;
};

/// All that is worked out once for a set of input shapes and a thread count. Immutable.
struct Plan {
  uint64_t id = 0;  ///< No other plan has it, ever.
  int threads = 1;
  size_t arena_bytes = 0;
  ValueIds outputs;  ///< Those of the graph's that are wanted.
  // For each value.
  Types types;
  std::vector<Place> places;
  std::vector<size_t> offsets;
  std::vector<Shape> part_strides;  ///< As TensorView has them.

  struct KnownValue {
    Tensor contents;
    Buffer placed;  ///< In the backend's memory, if a kernel reads it there.
  };
  std::map<ValueId, KnownValue> known;
  /// Only the nodes that are left to run.
  std::vector<PlannedStep> steps;
  /// Whether no step is late or waits, so that every run does the same.
  bool is_routine = false;
  /// For the steps' set_up, which is done once.
  std::unique_ptr<std::once_flag> setting_up = std::make_unique<std::once_flag>();

  /// Does what the first run would otherwise have to. Thread-safe.
  void set_up() const;
};

inline constexpr size_t kAllOutputs = ~size_t{0};

/// For the graph's first so many `outputs`. It leaves out the steps that only the others need.
Plan make_plan(const CompiledModel& model, const std::vector<Shape>& input_shapes, int threads,
               size_t outputs = kAllOutputs);

/// For a subgraph, whose inputs change from one call to the next: every step is late.
Plan make_late_plan(const CompiledModel& model);

}  // namespace boxcar
