#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/ops/shape_rule.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

class Queue;

/// A node's tensors for one run, in the backend's memory.
struct Operands {
  /// An input that the kernel packed has a type and no data. One that shapes come from is on the
  /// host.
  std::vector<TensorView> inputs;
  std::vector<TensorView> outputs;
  std::byte* scratch = nullptr;
  const int32_t* live_rows = nullptr;
  /// While profiling, a kernel that does not do the direct algorithm's multiply-adds adds its own.
  std::atomic<int64_t>* multiply_adds = nullptr;
  /// Set by a queue whose steps only enqueue their work.
  Queue* queue = nullptr;
  /// Node::live_cells, if `marks` is not null.
  struct {
    const uint8_t* marks = nullptr;
    int reach = 0;
    bool are_last = false;
  } live_cells;

  void count(int64_t done) const {
    if (multiply_adds != nullptr) *multiply_adds += done;
  }

  /// For kernels on the host: how much of the first axis has to be computed.
  int64_t rows() const { return live_rows != nullptr ? *live_rows : outputs[0].dim(0); }
  /// Likewise, in elements of the first output.
  int64_t live_elements() const {
    const int64_t all = outputs[0].type.elements();
    return live_rows != nullptr && all > 0 ? all / outputs[0].dim(0) * *live_rows : all;
  }
};

inline Types types_of(const std::vector<TensorView>& views) {
  Types types;
  types.reserve(views.size());
  for (const TensorView& view : views) types.push_back(view.type);
  return types;
}

/// What a kernel is prepared for.
struct Signature {
  Types inputs;
  Types outputs;
  int threads = 1;
};

/// In a profile, the kernel of a step that a device leaves to the host.
inline constexpr const char* kHostKernel = "host";
/// Likewise, of a step whose result is in its place before it runs.
inline constexpr const char* kInPlaceKernel = "in place";

/// An operand that would lie within a larger tensor, as a Concat's input can within its result.
struct Part {
  /// It starts on a multiple of so many bytes.
  static constexpr size_t kAlignment = 16;

  bool is_output = false;
  size_t index = 0;  ///< Among the step's inputs, or its outputs.
  TensorView view;   ///< With no data.
};

/// A kernel prepared for one signature. Several workers may run it at once.
struct Step {
  std::string kernel;  ///< Its name in the profile.
  std::function<void(const Operands&)> run;
  size_t scratch_bytes = 0;
  /// An input that the first output may overwrite, if it has that type and nothing else needs it.
  std::optional<size_t> may_overwrite;
  /// The output's bytes are the first input's, so the two may be one. It copies if they are not.
  bool only_renames = false;
  /// On a device: it waits for the queue, and computes on the host.
  bool waits = false;
  /// Does ahead of time the slow setting up that its first run would. It may be empty.
  std::function<void()> set_up;
  /// Whether it can take an operand with those gaps between its elements. If empty, it takes none.
  std::function<bool(const Part&)> takes_part;
};

/// A node's kernel, which holds its packed weights. Calling it prepares it for a signature; its
/// steps must not outlive it. Thread-safe.
using Kernel = std::function<Step(const Signature&)>;

}  // namespace boxcar
