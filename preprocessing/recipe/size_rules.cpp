#include "preprocessing/recipe/size_rules.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr int kYolosPatch = 16;

/// Rounds down, as Python's int() does. Sides are doubles until here, so that none can overflow.
Size truncated(Size image, double height, double width) {
  const auto rows = static_cast<int64_t>(height);
  const auto columns = static_cast<int64_t>(width);
  if (std::max(rows, columns) > kMaxStepSide) {
    fail(Code::kTooLarge, "the image is too thin: resizing ", image.width, 'x', image.height,
         " would give ", columns, 'x', rows, ", and the limit is ", kMaxStepSide,
         " pixels a side; crop or pad it");
  }
  require(std::min(rows, columns) > 0, "the image is too thin: resizing ", image.width, 'x',
          image.height, " would give ", columns, 'x', rows, "; crop or pad it");
  return {static_cast<int>(rows), static_cast<int>(columns)};
}

Size oriented_like(Size image, double short_side, double long_side) {
  return image.width <= image.height ? truncated(image, long_side, short_side)
                                     : truncated(image, short_side, long_side);
}

Size scaled(Size image, double scale) {
  return truncated(image, image.height * scale, image.width * scale);
}

double short_side(Size image) { return std::min(image.height, image.width); }
double long_side(Size image) { return std::max(image.height, image.width); }

}  // namespace

Size v2_resize_size(const ResizeTransform& resize, Size image) {
  if (resize.size) return *resize.size;
  if (!resize.short_side) {
    const double most = *resize.max_size;
    return oriented_like(image, most * short_side(image) / long_side(image), most);
  }
  const double wanted = *resize.short_side;
  const double other = std::floor(wanted * long_side(image) / short_side(image));
  if (resize.max_size && other > *resize.max_size) {
    return oriented_like(image, *resize.max_size * wanted / other, *resize.max_size);
  }
  return oriented_like(image, wanted, other);
}

Size torchvision_size(const InputSpec& spec, Size image) {
  if (spec.fixed_size) return *spec.fixed_size;
  return scaled(image,
                std::min(spec.min_size / short_side(image), spec.max_size / long_side(image)));
}

Size transformers_size(const InputSpec& spec, Size image) {
  if (!spec.do_resize) return image;
  if (spec.fixed_size) return *spec.fixed_size;
  if (spec.fit_size) {
    const double scale = std::min(spec.fit_size->height / static_cast<double>(image.height),
                                  spec.fit_size->width / static_cast<double>(image.width));
    if (!spec.rounds_first) return scaled(image, scale);
    return truncated(image, std::nearbyint(image.height * scale),
                     std::nearbyint(image.width * scale));
  }
  const double shorter = short_side(image);
  const double longer = long_side(image);
  const bool capped = longer / shorter * spec.min_size > spec.max_size;
  const double wanted = capped ? spec.max_size * shorter / longer : spec.min_size;
  const double rounded = std::nearbyint(wanted);  // Halves go to even, as in Python.
  const auto resized = [&] {
    return oriented_like(image, rounded, (spec.rounds_first ? rounded : wanted) * longer / shorter);
  };
  if (!spec.whole_patches) return rounded == shorter ? image : resized();

  // YOLOS's processor leaves only a wide image as it is, and then cuts the sides to whole patches.
  const Size size = rounded == shorter && image.width >= image.height ? image : resized();
  return truncated(image, size.height - size.height % kYolosPatch,
                   size.width - size.width % kYolosPatch);
}

Size detectron2_size(const InputSpec& spec, Size image) {
  if (!spec.do_resize) return image;
  if (spec.fixed_size) return *spec.fixed_size;
  const double shorter = spec.min_size;
  const double longer = shorter / short_side(image) * long_side(image);
  const double most = std::max(shorter, longer);
  const double cap = most > spec.max_size ? spec.max_size / most : 1;
  return oriented_like(image, shorter * cap + 0.5, longer * cap + 0.5);
}

Size letterbox_size(Size frame, Size image) {
  const double scale = std::min(frame.height / static_cast<double>(image.height),
                                frame.width / static_cast<double>(image.width));
  const auto side = [&](int length) { return std::max(std::nearbyint(length * scale), 1.0); };
  return truncated(image, side(image.height), side(image.width));
}

}  // namespace boxcar
