#pragma once

#include <vector>

#include "engine/graph/ops/boxes.h"
#include "engine/graph/ops/weighted.h"

// A count of boxes is data, never a shape, so outputs have a fixed capacity.
//
// "Regions" are all the images' boxes end to end, so that later layers run on one dense block:
// boxes [R, 4], counts i32 [N] and their sum, total i32 [1].
//
// "Detections" are boxes [N, D, 4], scores [N, D], labels i32 [N, D] and counts i32 [N], best
// first. Unused rows are zero.
//
// `sizes` is i32 [N, 2], each image's height and width before padding. Of equal scores, the one
// that comes first wins, on every backend.
//
// `thresholds` is [N, C + 1]: for each image, the score that each of the first C labels must
// exceed, and then the one for all others, which is the lowest. So a class that is not wanted takes
// none of the capacity.

namespace boxcar {

/// Reads `thresholds`, wherever they are.
struct Thresholds {
  BOXCAR_ANYWHERE float operator()(int64_t image, int64_t label) const {
    return values[image * columns + (label < columns ? label : columns - 1)];
  }
  BOXCAR_ANYWHERE float lowest(int64_t image) const { return (*this)(image, columns); }

  const float* values;
  int64_t columns;
};
void expect_thresholds(const TensorType& thresholds, int64_t images);

/// The four types of "detections".
Types detection_types(int64_t images, int64_t capacity);

/// A region proposal network's last steps: top-k, anchors, decoding and NMS within each level.
///
/// images [N, *, H, W] (its shape only), sizes, then for each level [N, 5 * A, h, w]: A logits
/// followed by A sets of deltas -> regions, with R = N * post_nms_top_n.
struct Proposals {
  static constexpr const char* kName = "Proposals";
  static constexpr size_t kFirstLevel = 2;

  std::vector<std::vector<Box>> anchors;  ///< For each level, A boxes around the origin.
  int pre_nms_top_n = 1000;               ///< For each level.
  int post_nms_top_n = 1000;
  float nms_threshold = 0.7F;
  float score_threshold = 0;
  /// Makes a score of a logit. A sigmoid rounds the best logits to a tie.
  Activation objectness = Activation::kSigmoid;
  float smallest_side = 1e-3F;
  BoxCoder coder;
  /// For each level, the pixels from cell to cell. If empty, they follow from the shapes.
  std::vector<int> strides;

  /// A level's pixels from cell to cell, along axis 2 or 3.
  int64_t stride(size_t level, size_t axis, const Shape& images, const Shape& head) const;
  /// Anchor `index` of a level, counted over rows, columns, then A.
  Box anchor(size_t level, int64_t index, const Shape& images, const Shape& head) const;
  Types infer(const Types& inputs) const;
};

/// Pools each region from the level that suits its size.
///
/// region boxes, counts, then for each level [N, C, h, w] -> [R, C, size, size].
struct RoiAlign {
  static constexpr const char* kName = "RoiAlign";
  static constexpr size_t kFirstLevel = 2;

  std::vector<float> scales;  ///< For each level, cells per pixel: a power of two.
  int size = 7;
  int sampling_ratio = 2;  ///< Samples along each side of a bin; 0 means one for each cell.
  bool aligned = false;    ///< Cell centres at half pixels, as in detectron2.
  float canonical_scale = 224;
  int canonical_level = 4;
  float level_epsilon = 1e-6F;  ///< Added to a region's level before that is rounded down.

  using Bins = RoiBins;
  RoiRule rule() const;
  Bins bins(float from, float to, size_t level) const {
    return rule().bins(from, to, scales[level]);
  }

  /// torchvision takes the levels to be consecutive. Where they are not, this can be past the
  /// last one, and the region pools to zeros.
  size_t level_of(const Box& box) const { return rule().level_of(box); }
  Types infer(const Types& inputs) const;
};

/// RoiAlign, and a convolution that covers each region. A pass joins the two, since a kernel can
/// then do them in either order.
///
/// region boxes, weight [K, C, size, size], bias [K], counts, then the levels -> [R, K, 1, 1].
struct RoiLinear {
  static constexpr const char* kName = "RoiLinear";
  static constexpr size_t kCounts = 3;

  RoiAlign pool;
  Activation activation = Activation::kNone;

  template <class Inputs>
  static Inputs pool_inputs(Inputs inputs) {
    inputs.erase(inputs.begin() + kWeight, inputs.begin() + kCounts);
    return inputs;
  }
  Types infer(const Types& inputs) const;
};

/// region boxes, counts, deltas [R, 4 * classes], sizes -> boxes [R, classes, 4], clipped.
struct DecodeBoxes {
  static constexpr const char* kName = "DecodeBoxes";
  BoxCoder coder;

  Types infer(const Types& inputs) const;
};

/// Keeps what scores above its image's threshold, and suppresses overlaps within each class.
/// Class 0 is the background, unless the last one is. A box without area is dropped at the end,
/// after it has counted against the capacity.
///
/// boxes [R, classes, 4], scores [R, classes], region counts, thresholds -> detections.
/// A background that is last has no boxes, and the other classes may then share one: [R, 1, 4].
struct BatchedNms {
  static constexpr const char* kName = "BatchedNms";

  float nms_threshold = 0.5F;
  int capacity = 100;
  float smallest_side = 1e-2F;
  bool background_last = false;

  Types infer(const Types& inputs) const;
};

/// detections -> detections, with overlaps suppressed whatever their classes.
struct NmsAcrossClasses {
  static constexpr const char* kName = "NmsAcrossClasses";
  float nms_threshold = 0.5F;

  Types infer(const Types& inputs) const;
};

/// DETR's last step: each query's best class, if that scores above its image's threshold. The
/// last class means "no object". Boxes are not clipped.
///
/// boxes [N, Q, 4] (centre and extent, as fractions), scores [N, Q, classes + 1], sizes,
/// thresholds -> detections.
struct SelectQueries {
  static constexpr const char* kName = "SelectQueries";
  int capacity = 100;

  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
