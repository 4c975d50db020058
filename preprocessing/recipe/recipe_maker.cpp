#include "preprocessing/recipe/recipe_maker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/arithmetic.h"
#include "engine/base/error.h"
#include "preprocessing/recipe/filter.h"
#include "preprocessing/recipe/size_rules.h"

namespace boxcar {
namespace {

constexpr double kByteScale = 1.0 / 255;

/// Whether the step is a * value + b, which a resize's weighted means pass through unchanged.
bool is_affine(const RecipeStep& step) {
  return step.dtype == DType::kF32 && (std::holds_alternative<Convert>(step.operation) ||
                                       std::holds_alternative<SwapRedAndBlue>(step.operation) ||
                                       std::holds_alternative<Normalize>(step.operation));
}

/// A crop's margin is halved to the nearest even; a pad's odd pixel goes at the far end.
int centered_start(int input, int window) {
  return window > input ? -((window - input) / 2)
                        : static_cast<int>(std::nearbyint((input - window) / 2.0));
}

/// The ratio is rounded to float32, as in torchvision's resize_boxes().
Affine undo_resize(Size input, Size output) {
  return {.scale_x = static_cast<float>(input.width) / static_cast<float>(output.width),
          .scale_y = static_cast<float>(input.height) / static_cast<float>(output.height)};
}

Affine undo_window(const Cutout& window) {
  return {static_cast<float>(window.left), static_cast<float>(window.top)};
}

void check_pad(const PadTransform& pad, const char* extent, int input, int before, int after) {
  const int kept = input + std::min(before, 0) + std::min(after, 0);
  require(kept > 0, "the pad step's negative padding leaves nothing of an image ", input,
          " pixels ", extent, "; send a larger one");
  const int reach = std::max(before, after);
  const bool mirrors = pad.mode == PaddingMode::kReflect || pad.mode == PaddingMode::kSymmetric;
  require(!mirrors || reach <= (pad.mode == PaddingMode::kReflect ? input - 1 : kept),
          "the pad step cannot mirror ", reach, " pixels of an image ", input, " pixels ", extent,
          "; send a larger one");
  if (input + before + after > kMaxStepSide) {
    fail(Code::kTooLarge, "the pad step would make the image more than ", kMaxStepSide, " pixels ",
         extent, "; send a smaller one");
  }
}

/// Appends steps, and follows the image's size and dtype through them.
class StepList {
 public:
  explicit StepList(Size original) : size_(original) {}

  Size size() const { return size_; }
  bool is_float() const { return dtype_ == DType::kF32; }
  /// Whether a to_dtype has made floats from 0 to 1.
  bool scaled() const { return scaled_; }
  /// Whether any pixel lies outside the original.
  bool padded() const { return padded_; }
  std::vector<RecipeStep> take() { return std::move(steps_); }
  /// From the result of the steps so far to the original.
  Affine& way_back() { return way_back_; }

  void operator()(const ResizeTransform& step) { resize(step.filter, v2_resize_size(step, size_)); }

  void operator()(const CenterCropTransform& crop) {
    if (crop.size == Size()) {
      const int side = std::min(size_.width, size_.height);
      return window({(size_.width - side) / 2, (size_.height - side) / 2}, {side, side});
    }
    window({centered_start(size_.width, crop.size.width),
            centered_start(size_.height, crop.size.height)},
           crop.size);
  }

  void operator()(const PadTransform& pad) {
    check_pad(pad, "wide", size_.width, pad.left, pad.right);
    check_pad(pad, "high", size_.height, pad.top, pad.bottom);
    window({-pad.left, -pad.top, pad.mode, pad.fill},
           {size_.height + pad.top + pad.bottom, size_.width + pad.left + pad.right});
  }

  void operator()(const ToDtypeTransform& convert) {
    if (convert.dtype == dtype_) return;
    dtype_ = convert.dtype;
    scaled_ = convert.scale && dtype_ == DType::kF32;
    // Just under 256, so that rounding down spreads 0 to 1 evenly over the bytes.
    const double scale = dtype_ == DType::kF32 ? kByteScale : 255.999;
    add(Convert{convert.scale ? static_cast<float>(scale) : 1});
  }

  void operator()(const Grayscale& step) { add(step); }
  void operator()(const SwapRedAndBlue& step) { add(step); }
  void operator()(const Normalize& step) { add(step); }

  /// Goes ahead of the affine steps that it follows, so that a large photo is never made float.
  void resize(Resize filter, Size size) {
    if (size == size_) return;
    if (filter.arithmetic == ByteArithmetic::kOpenCv &&
        filter.interpolation == Interpolation::kBicubic) {
      return opencv_cubic(size);
    }
    // Pillow rounds between its passes, and since version 13 goes down first where that is quicker.
    if (filter.arithmetic == ByteArithmetic::kPillow && !is_float() && size.width != size_.width &&
        size_.height - size.height > std::max(0, 2 * (size_.width - size.width))) {
      resize(filter, {size.height, size_.width});
    }
    way_back_ = way_back_.after(undo_resize(size_, size));
    size_ = size;
    auto place = steps_.end();
    while (place != steps_.begin() && is_affine(place[-1])) (--place)->size = size;
    steps_.insert(place, {filter, size, dtype_});
  }

  void window(const Cutout& window, Size size) {
    if (size == size_ && window.left == 0 && window.top == 0) return;
    padded_ = padded_ || window.left < 0 || window.top < 0 ||
              window.left + size.width > size_.width || window.top + size.height > size_.height;
    size_ = size;
    way_back_ = way_back_.after(undo_window(window));
    add(window);
  }

  /// OpenCV rounds the luma of bytes to the nearest, and not down.
  void opencv_grey() {
    const bool bytes = !is_float();
    (*this)(ToDtypeTransform{DType::kF32, false});
    add(Grayscale{});
    if (bytes) round_to_bytes();
  }

 private:
  void round_to_bytes() {
    add(Normalize{{-0.5F, -0.5F, -0.5F}, {1, 1, 1}});
    (*this)(ToDtypeTransform{DType::kU8, false});
  }

  /// OpenCV's cubic filter has torch's weights, and rounds bytes only once, after both axes.
  void opencv_cubic(Size size) {
    const bool bytes = !is_float();
    (*this)(ToDtypeTransform{DType::kF32, false});
    resize({Interpolation::kBicubic, false}, size);
    if (bytes) round_to_bytes();
  }

  void add(const RecipeStep::Operation& operation) { steps_.push_back({operation, size_, dtype_}); }

  std::vector<RecipeStep> steps_;
  Affine way_back_;
  Size size_;
  DType dtype_ = DType::kU8;
  bool scaled_ = false;
  bool padded_ = false;
};

/// Makes floats in the network's channel order, and normalises them. A pixel of `range` counts
/// as 1.
void add_normalization(const InputSpec& spec, float range, StepList& steps) {
  Normalize normalize{spec.mean, spec.deviation};
  for (float& value : normalize.mean) value *= range;
  for (float& value : normalize.deviation) value *= range;
  steps(ToDtypeTransform{DType::kF32, false});
  if (spec.bgr) steps(SwapRedAndBlue{});
  steps(normalize);
}

/// Folded into the mean and the deviation, as by transformers. With a mean of 0 and a deviation of
/// 1 that is a division by 255, as in Ultralytics.
void add_rescaling(const InputSpec& spec, StepList& steps) {
  // Dividing by 255 twice leaves a black image, which no model was trained on.
  const bool rescaled = steps.scaled() && std::abs(spec.rescale_factor / kByteScale - 1) < 1e-4;
  add_normalization(spec, static_cast<float>(rescaled ? 1 : 1 / spec.rescale_factor), steps);
}

Size rounded_up(Size size, int multiple) {
  return {static_cast<int>(round_up(size.height, multiple)),
          static_cast<int>(round_up(size.width, multiple))};
}

// Each framework's function returns the padded size.

Size add_torchvision_steps(const InputSpec& spec, StepList& steps) {
  steps(ToDtypeTransform{DType::kF32, true});
  add_normalization(spec, 1, steps);
  steps.resize({Interpolation::kBilinear, false}, torchvision_size(spec, steps.size()));
  return rounded_up(steps.size(), spec.size_divisible);
}

Size padded_to(Size size, Size padded) {
  require(size.height <= padded.height && size.width <= padded.width, "the image is ", size.width,
          'x', size.height, " after resizing, which does not fit the model's pad_size of ",
          padded.width, 'x', padded.height, "; raise pad_size, or send another shape");
  return padded;
}

/// `window`, with `pad_value` around the image.
Cutout bordered(Cutout window, const InputSpec& spec, const StepList& steps) {
  window.fill.fill(!steps.is_float() ? std::nearbyint(spec.pad_value)
                   : steps.scaled()  ? spec.pad_value / 255
                                     : spec.pad_value);
  return window;
}

Size add_transformers_steps(const InputSpec& spec, Resize filter, StepList& steps) {
  if (spec.resizes_floats) {
    steps(ToDtypeTransform{DType::kF32, false});
    filter.antialias = spec.antialiases_floats;
  }
  steps.resize(filter, transformers_size(spec, steps.size()));
  add_rescaling(spec, steps);
  return padded_to(steps.size(), spec.pad_size.value_or(steps.size()));
}

/// These are mmdetection's too, which resizes with OpenCV, and may put the image at the top left of
/// a border of `pad_size`.
Size add_detectron2_steps(const InputSpec& spec, Resize filter, StepList& steps) {
  // Pillow takes no floats of three channels, so detectron2 gives those to interpolate().
  if (filter.arithmetic != ByteArithmetic::kOpenCv) {
    filter = {Interpolation::kBilinear, !steps.is_float(), ByteArithmetic::kPillow};
  }
  steps.resize(filter, detectron2_size(spec, steps.size()));
  if (spec.pads_with_value)
    steps.window(bordered({}, spec, steps), padded_to(steps.size(), *spec.pad_size));
  add_normalization(spec, 1, steps);
  return padded_to(steps.size(),
                   spec.pad_size.value_or(rounded_up(steps.size(), spec.size_divisible)));
}

/// YOLOX's letterbox, which has the image at the top left. It rounds the sides down, and
/// takes boxes back by the scale before that rounding.
Size add_corner_steps(const InputSpec& spec, Resize filter, StepList& steps) {
  const Size frame = *spec.fixed_size;
  const Size image = steps.size();
  const double scale = std::min(frame.height / static_cast<double>(image.height),
                                frame.width / static_cast<double>(image.width));
  const auto side = [&](int length) { return std::max(static_cast<int>(length * scale), 1); };
  const auto back = static_cast<float>(1 / scale);
  const Affine way_back = steps.way_back().after({.scale_x = back, .scale_y = back});
  steps.resize(filter, {side(image.height), side(image.width)});
  steps.window(bordered({}, spec, steps), frame);
  add_rescaling(spec, steps);
  steps.way_back() = way_back;
  return frame;
}

/// The window of a letterbox. The odd pixel of a border goes at the far end.
Cutout centered(Size inner, Size outer) {
  return {centered_start(inner.width, outer.width), centered_start(inner.height, outer.height)};
}

/// The older YOLOv5's letterbox. It takes boxes back by a border and a scale that are not rounded.
Size add_yolov5_steps(const InputSpec& spec, Resize filter, StepList& steps) {
  const Size image = steps.size();
  const auto scale_into = [&](Size frame) {
    return std::min(frame.height / static_cast<double>(image.height),
                    frame.width / static_cast<double>(image.width));
  };
  Size outer = *spec.fixed_size;
  if (spec.size_divisible > 1) {
    const double fit = scale_into(outer);
    const auto side = [&](int length) { return std::max(static_cast<int>(length * fit), 1); };
    outer = rounded_up({side(image.height), side(image.width)}, spec.size_divisible);
  }
  const double scale = scale_into(outer);
  const Affine way_back =
      steps.way_back().after({static_cast<float>((image.width * scale - outer.width) / 2),
                              static_cast<float>((image.height * scale - outer.height) / 2),
                              static_cast<float>(1 / scale), static_cast<float>(1 / scale)});
  const Size inner = letterbox_size(outer, image);
  steps.resize(filter, inner);
  steps.window(bordered(centered(inner, outer), spec, steps), outer);
  add_rescaling(spec, steps);
  steps.way_back() = way_back;
  return outer;
}

Size add_letterbox_steps(const InputSpec& spec, Resize filter, StepList& steps) {
  const Size image = steps.size();
  const Size inner = letterbox_size(*spec.fixed_size, image);
  Size outer = *spec.fixed_size;
  if (spec.size_divisible > 1) {
    outer = {inner.height + (outer.height - inner.height) % spec.size_divisible,
             inner.width + (outer.width - inner.width) % spec.size_divisible};
  }
  // scale_boxes() works the placement out anew from the outer size. Where that is less than
  // fixed_size, it can be a pixel off from the true one.
  const Size supposed = letterbox_size(outer, image);
  const Affine way_back = steps.way_back()
                              .after(undo_resize(image, supposed))
                              .after(undo_window(centered(supposed, outer)));

  steps.resize(filter, inner);
  steps.window(bordered(centered(inner, outer), spec, steps), outer);
  add_rescaling(spec, steps);
  steps.way_back() = way_back;
  return outer;
}

/// Pointwise steps work on rows as they are made, so a whole image is held only as the input of a
/// later resize or window. The rest is filters, and a few rows for each thread.
size_t scratch_bytes(const Recipe& recipe) {
  constexpr size_t kPixel = 3 * sizeof(float);
  size_t most = 0;
  size_t held = 0;  // The input of the steps in hand.
  size_t work = 0;
  Size input = recipe.original;
  for (size_t i = 0; i < recipe.steps.size(); ++i) {
    const RecipeStep& step = recipe.steps[i];
    const Size size = step.size;
    if (i == 0 || !step.is_pointwise()) {
      size_t across = 1;
      size_t down = 1;
      if (const auto* resize = std::get_if<Resize>(&step.operation)) {
        across = most_taps(*resize, input.width, size.width);
        down = most_taps(*resize, input.height, size.height);
      }
      work = ceil_div(size.height, kLeastBandRows) * (down + 2) * (size.width + 256) * kPixel +
             ((across + 2) * size.width + (down + 2) * size.height) * 3 * sizeof(double);
    }
    const bool kept = i + 1 < recipe.steps.size() && !recipe.steps[i + 1].is_pointwise();
    const size_t result = kept ? 3 * size_of(step.dtype) * size.height * size.width : 0;
    most = std::max(most, held + work + result);
    if (kept) held = result;
    input = size;
  }
  return most;
}

}  // namespace

RecipeMaker::RecipeMaker(InputSpec spec)
    : spec_(std::move(spec)),
      transforms_(parse_transforms(spec_.transforms)),
      filter_(parse_filter(spec_.interpolation)) {
  const auto check_side = [](const char* name, int side) {
    require(side >= 1 && side <= kMaxStepSide, name, ": expected 1 to ", kMaxStepSide, ", got ",
            side);
  };
  const auto check_size = [&](const char* name, const std::optional<Size>& size) {
    if (!size) return;
    check_side(name, size->height);
    check_side(name, size->width);
  };
  check_side("min_size", spec_.min_size);
  check_side("size_divisible", spec_.size_divisible);
  check_size("fixed_size", spec_.fixed_size);
  check_size("fit_size", spec_.fit_size);
  check_size("pad_size", spec_.pad_size);
  require(spec_.max_size >= 1, "max_size: must be at least 1");
  require(spec_.rescale_factor > 0, "rescale_factor: must be above 0");
  for (const float deviation : spec_.deviation) require(deviation != 0, "image_std: cannot be 0");
  if (spec_.framework == InputSpec::Framework::kLetterbox) {
    require(spec_.fixed_size.has_value(), "a letterbox needs a size; give fixed_size");
    require(spec_.pad_value >= 0 && spec_.pad_value <= 255, "pad_value: expected 0 to 255, got ",
            spec_.pad_value);
  }
}

Recipe RecipeMaker::make(Size image) const {
  require(image.height > 0 && image.width > 0, "the image has no pixels");
  if (std::max(image.height, image.width) > kMaxStepSide) {
    fail(Code::kTooLarge, "the image is ", image.width, 'x', image.height, ", and the limit is ",
         kMaxStepSide, " pixels a side; send a smaller one");
  }
  StepList steps(image);
  for (const Transform& transform : transforms_) std::visit(steps, transform);
  if (spec_.grey) steps.opencv_grey();

  Recipe recipe;
  recipe.original = recipe.way_back.original = image;
  switch (spec_.framework) {
    case InputSpec::Framework::kTorchvision:
      recipe.padded = add_torchvision_steps(spec_, steps);
      // Faster R-CNN clips to its own input, which lies within the original unless a step padded
      // it.
      if (steps.padded()) recipe.way_back.clip_to = image;
      break;
    case InputSpec::Framework::kTransformers:
      recipe.padded = add_transformers_steps(spec_, filter_, steps);
      if (spec_.clips_boxes) recipe.way_back.clip_to = image;
      break;
    case InputSpec::Framework::kDetectron2:
      recipe.padded = add_detectron2_steps(spec_, filter_, steps);
      recipe.way_back.clip_to = image;
      break;
    case InputSpec::Framework::kLetterbox:
      if (!spec_.top_left) recipe.way_back.letterbox = {steps.size(), steps.way_back()};
      recipe.padded = spec_.top_left           ? add_corner_steps(spec_, filter_, steps)
                      : spec_.yolov5_letterbox ? add_yolov5_steps(spec_, filter_, steps)
                                               : add_letterbox_steps(spec_, filter_, steps);
      recipe.way_back.clip_to = image;
      break;
  }
  recipe.size = steps.size();
  recipe.way_back.affine = steps.way_back();
  recipe.steps = steps.take();
  recipe.scratch_bytes = scratch_bytes(recipe);
  return recipe;
}

}  // namespace boxcar
