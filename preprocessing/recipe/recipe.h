#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "engine/input/input_spec.h"
#include "preprocessing/recipe/steps.h"

namespace boxcar {

/// A thread takes at least this many rows of a step's result, which bounds the threads' scratch
/// whatever their number.
inline constexpr int kLeastBandRows = 32;

/// Takes a box back through a step: it is shifted, then scaled.
struct StepBack {
  float left = 0;
  float top = 0;
  float across = 1;
  float down = 1;
};

/// How an image of one size becomes the network's input, and how boxes come back. Plain data.
struct Recipe {
  Size original;
  /// The `transforms`, then the framework's own steps. The last gives floats of `size`.
  /// Scaling and normalising come after a float resize that the framework has them before.
  std::vector<RecipeStep> steps;
  Size size;    ///< The network's input before padding.
  Size padded;  ///< After it: zeros at the right and the bottom.
  /// The most memory that carrying this out takes, besides the image and the batch.
  size_t scratch_bytes = 0;
  /// For the steps that move pixels, in their order. A box takes the last one first.
  std::vector<StepBack> way_back;
  /// Whether the way back ends by clipping to the original.
  bool clip_boxes = false;

  /// From x1, y1, x2, y2 in pixels of `size` to pixels of the original.
  std::array<float, 4> to_original(std::array<float, 4> box) const;
};

}  // namespace boxcar
