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

/// No image may be wider or taller, which keeps all arithmetic on sizes far from overflow.
inline constexpr int kMaxImageSide = 1 << 20;

/// What a model's framework does to an image before the network sees it. Preprocessing turns
/// this and an image's size into a recipe.
struct InputSpec {
  enum class Framework {
    /// GeneralizedRCNNTransform: floats in [0, 1] are normalised, resized, then padded.
    kTorchvision,
    /// DetrImageProcessor: uint8 is resized with antialiasing, rescaled, normalised, then padded.
    kTransformers,
    /// Ultralytics' LetterBox: uint8 is scaled to fit `fixed_size`, centred on `pad_value`,
    /// rescaled, then normalised.
    kLetterbox,
    /// DefaultPredictor: Pillow resizes uint8, which is normalised without rescaling, then padded.
    kDetectron2,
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

  /// The input is padded to a multiple of this; with 1, a letterbox pads to all of `fixed_size`.
  /// transformers does not pad.
  int size_divisible = 32;

  bool do_resize = true;  ///< For transformers and detectron2.
  /// Rounds the sides down to patches of 16 pixels, as YOLOS's processor does.
  bool whole_patches = false;
  /// Sizes as DETR's authors have them: a capped short side is rounded before the long side follows
  /// from it, and the sides that fill `fit_size` are rounded to the nearest.
  bool rounds_first = false;
  /// Resizes floats, without antialiasing, as RF-DETR's processor does.
  bool resizes_floats = false;
  bool antialiases_floats = false;  ///< The rfdetr package's option for that resize.
  bool clips_boxes = false;         ///< To the image, which transformers itself never does.
  /// A letterbox has the image at its top left, as YOLOX's does.
  bool top_left = false;
  /// The older YOLOv5 rounds the fitted size up to `size_divisible`, and fits the image into that.
  bool yolov5_letterbox = false;
  /// mmdetection fills `pad_size` with `pad_value` before it normalises, in place of zeros after.
  bool pads_with_value = false;

  std::optional<Size> fit_size;  ///< transformers' max_height and max_width.
  std::optional<Size> pad_size;

  // transformers and the letterbox.
  /// A value of torchvision's InterpolationMode, which antialiases, or "opencv-linear".
  std::string interpolation = "bilinear";
  double rescale_factor = 1.0 / 255;

  /// The network gets B, G, R, and `mean` and `deviation` are in that order. `transforms` see RGB.
  bool bgr = false;
  /// The image becomes grey before it is resized, as when OpenCV reads it so.
  bool grey = false;
  /// The network takes a fourth channel after the colours, which goes through the same steps.
  bool four_channels = false;
  float pad_value = 114;  ///< The letterbox's border, before rescaling: 0 to 255.
};

}  // namespace boxcar
