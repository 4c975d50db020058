#pragma once

#include <array>
#include <optional>
#include <string>

#include "engine/base/datum.h"

namespace boxcar {

struct Size {
  int height = 0;
  int width = 0;

  bool operator==(const Size&) const = default;
};

/// What a model's framework does to an image before the network sees it. Preprocessing turns
/// this and an image's size into a recipe.
struct InputSpec {
  enum class Framework {
    /// GeneralizedRCNNTransform: floats in [0, 1] are normalised, resized, then padded.
    kTorchvision,
    /// DetrImageProcessor: uint8 is resized with antialiasing, rescaled, normalised, then padded.
    kTransformers,
  };

  Framework framework = Framework::kTorchvision;
  bool apply_exif_orientation = true;
  /// The `transforms` setting as written, or null. These steps run before the framework's own.
  Datum transforms;

  int min_size = 800;
  int max_size = 1333;
  /// Replaces min_size and max_size. The setting is [width, height], as torchvision's is.
  std::optional<Size> fixed_size;
  std::array<float, 3> mean = {0.485F, 0.456F, 0.406F};
  std::array<float, 3> deviation = {0.229F, 0.224F, 0.225F};

  // torchvision only.
  int size_divisible = 32;

  // transformers only. The settings for these two sizes are [width, height] as well.
  bool do_resize = true;
  std::optional<Size> fit_size;  ///< size's max_height and max_width.
  std::optional<Size> pad_size;
  std::string interpolation = "bilinear";  ///< A value of torchvision's InterpolationMode.
  double rescale_factor = 1.0 / 255;
};

}  // namespace boxcar
