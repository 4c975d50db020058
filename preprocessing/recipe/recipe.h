#pragma once

#include <cstddef>
#include <vector>

#include "engine/input/input_spec.h"
#include "engine/input/way_back.h"
#include "preprocessing/recipe/steps.h"

namespace boxcar {

/// A thread takes at least this many rows of a step's result, which bounds the threads' scratch
/// whatever their number.
inline constexpr int kLeastBandRows = 32;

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
  WayBack way_back;
};

}  // namespace boxcar
