#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/base/datum.h"
#include "preprocessing/recipe/steps.h"

namespace boxcar {

// torchvision's v2 classes, as the `transforms` setting gives them: not yet tied to an image.

struct ResizeTransform {
  std::optional<Size> size;
  std::optional<int> short_side;
  std::optional<int> max_size;
  Resize filter;
};

struct CenterCropTransform {
  Size size;  ///< 0 by 0 for the largest square.
};

/// A negative amount crops.
struct PadTransform {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;
  PaddingMode mode = PaddingMode::kConstant;
  Channels fill{};
};

struct ToDtypeTransform {
  DType dtype = DType::kF32;
  bool scale = false;
};

using Transform = std::variant<ResizeTransform, CenterCropTransform, PadTransform, Grayscale,
                               ToDtypeTransform, Normalize>;

/// Reads a list of steps, or null. An error names the step and the argument.
std::vector<Transform> parse_transforms(const Datum& steps);

/// From the name of a filter, as in InputSpec::interpolation.
Resize parse_filter(std::string_view name);

}  // namespace boxcar
