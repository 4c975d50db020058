#pragma once

#include "engine/tensor/tensor.h"
#include "preprocessing/device/image.h"
#include "preprocessing/recipe/recipe.h"

namespace boxcar {

/// Carries out `recipe` on `image`, and writes every element of image `index` of `batch`, which
/// is f32 [N, 3, recipe.padded] in host memory and either layout.
///
/// Thread-safe. Uses the threads of the caller's ThreadScope; the result does not depend on their
/// number.
void prepare_image(const Recipe& recipe, const Image& image, const TensorView& batch, int index);

}  // namespace boxcar
