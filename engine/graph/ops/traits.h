#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/tensor/tensor_type.h"

namespace boxcar {

enum class Activation;
struct Graph;

using Types = std::vector<TensorType>;

/// What an operator reads an input as. "Features" pass from one layer with weights to the next, and
/// a GPU may store them in half precision. All else stays float32.
enum class Reads : uint8_t {
  kType,           ///< Nothing of it but its type.
  kShape,          ///< Elements that decide the outputs' shapes. They are on the host.
  kParameter,      ///< A layer's weight or bias, which a backend may pack.
  kFactor,         ///< The features that a layer multiplies by its weights.
  kFeatures,       ///< In any layout. The outputs are features if this is.
  kMap,            ///< Features, which a GPU's kernel takes channels-last.
  kPlainFeatures,  ///< Features, which the host's kernel takes plain.
  kNumbers,        ///< No features, and in any layout.
  kTable,          ///< No features, and kernels take it plain.
  kStridedTable,   ///< Likewise, but it may have gaps even if the other operands may not.
};

/// The layout of its outputs of rank 4, on the tuned backends.
enum class Gives : uint8_t {
  kPlain,
  kMap,  ///< Channels-last.
  kLikeFirst,
  kLikeLargest,  ///< Of the inputs of rank 4.
  kTransposed,   ///< A map where that leaves the bytes in place.
};

/// When its first output can have its first input's memory.
enum class Reuses : uint8_t {
  kNever,
  kInPlace,     ///< It may overwrite an input that nothing else needs.
  kSameType,    ///< It changes nothing if the two have one type.
  kReshaped,    ///< It keeps the elements in their row-major order.
  kTransposed,  ///< It only reorders the axes.
};

/// Whether a GPU's kernel takes operands that are parts of larger tensors.
enum class Gaps : uint8_t { kNo, kYes };

/// What running it takes.
struct Effort {
  /// Multiply-adds, as the direct algorithm would do them.
  using Count = double (*)(const Types& inputs, const Types& outputs);
  using Graphs = std::span<const std::shared_ptr<const Graph>>;

  /// Too few multiply-adds to count.
  static Effort light() { return {}; }
  static Effort products(Count count) { return {.count = count}; }
  /// Products with weights, which end in this attribute of the operator.
  static Effort layer(Count count, const Activation& last) { return {count, &last}; }
  static Effort running(Graphs graphs) { return {.graphs = graphs}; }

  Count count = nullptr;
  const Activation* activation = nullptr;
  Graphs graphs;
};

/// All that the passes, the runtime and the backends ask of every operator. Nothing has a default,
/// so an operator that leaves one out does not compile. It must not outlive its operator.
class Traits {
 public:
  /// `inputs` are in their order, and the last stands for any further ones.
  template <size_t kCount>
  Traits(const char* name, const Reads (&inputs)[kCount], Gives gives, Reuses reuses, Gaps gaps,
         Effort effort)
      : name(name), gives(gives), reuses(reuses), gaps(gaps), effort(effort) {
    static_assert(kCount <= kMostListed);
    for (size_t i = 0; i < kMostListed; ++i) inputs_[i] = inputs[std::min(i, kCount - 1)];
  }

  Reads reads(size_t input) const { return inputs_[std::min(input, kMostListed - 1)]; }

  const char* name;
  Gives gives;
  Reuses reuses;
  Gaps gaps;
  Effort effort;

 private:
  static constexpr size_t kMostListed = 5;
  std::array<Reads, kMostListed> inputs_{};
};

}  // namespace boxcar
