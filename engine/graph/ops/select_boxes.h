#pragma once

#include <optional>

#include "engine/graph/ops/detection.h"

namespace boxcar {

/// What four numbers say of a box.
enum class BoxFormat { kXyxy, kYxyx, kXywh, kCxcywh };

/// The end of a detector that scores a list of boxes: it keeps what scores above its image's
/// threshold, and may suppress overlaps within each class. Boxes are not clipped, and one that is
/// not finite is dropped.
///
/// sizes, thresholds, boxes [N, B, 4] or one for all, scores [N, B, C], and for some kinds of
/// scoring one more number for each box, [N, B, 1] -> detections, of at most `capacity` rows.
/// A source is one of its image's B rows. One more input may follow: see overlap_limits.h.
struct SelectBoxes {
  enum Input : size_t { kSizes, kThresholds, kBoxes, kScores, kExtra };
  enum class Scoring {
    kBestClass,
    kEachClass,   ///< A box is a candidate once for each class.
    kObjectness,  ///< The best class, times the extra number, which must pass the threshold too.
    kLabelled,    ///< One score, and the extra number is its label. A negative one is padding.
  };

  Scoring scoring = Scoring::kBestClass;
  /// Of the scores' columns, the first so many are classes.
  int classes = 1;
  /// The last two axes of the boxes, the scores and the extra numbers are exchanged.
  bool transposed = false;
  BoxFormat format = BoxFormat::kXyxy;
  bool fractions = false;  ///< Of the image's size, in place of pixels.
  std::optional<float> nms_threshold;
  int capacity = 300;

  /// For each image.
  int64_t candidates(const Shape& scores) const {
    return scores[transposed ? 2 : 1] * (scoring == Scoring::kEachClass ? classes : 1);
  }
  Traits traits() const {
    return Traits("SelectBoxes", {Reads::kTable, Reads::kTable, Reads::kStridedTable},
                  Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// In pixels, where the image has that size.
BOXCAR_ANYWHERE inline Box corners_of(const Box& given, BoxFormat format, bool fractions,
                                      float height, float width) {
  const auto [a, b, c, d] = given;
  const Box box = format == BoxFormat::kYxyx     ? Box{b, a, d, c}
                  : format == BoxFormat::kXywh   ? Box{a, b, a + c, b + d}
                  : format == BoxFormat::kCxcywh ? Box{a - c / 2, b - d / 2, a + c / 2, b + d / 2}
                                                 : given;
  return fractions ? Box{box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height} : box;
}

}  // namespace boxcar
