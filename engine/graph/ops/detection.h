#pragma once

#include <vector>

#include "engine/graph/ops/boxes.h"
#include "engine/graph/ops/weighted.h"

// A count of boxes is data, never a shape, so outputs have a fixed capacity.
//
// "Regions" are all the images' boxes end to end, so that later layers run on one dense block:
// boxes [R, 4], counts i32 [N] and their sum, total i32 [1].
//
// "Detections" are boxes [N, D, 4], scores [N, D], labels i32 [N, D], counts i32 [N] and sources
// i32 [N, D], best first. Unused rows are zero. A source is the row of the selecting operator's
// input that the detection came from, so a Gather fetches whatever else belongs to the survivors.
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

inline constexpr size_t kDetectionSources = 4;  ///< Their place among the tensors of "detections".
inline constexpr size_t kDetectionOutputs = 5;

/// The types of "detections".
Types detection_types(int64_t images, int64_t capacity);

/// A region proposal network's last steps: top-k, anchors, decoding and NMS within each level.
///
/// images [N, *, H, W] (its shape only), sizes, then for each level [N, 5 * A, h, w]: A logits
/// followed by A sets of deltas -> regions, with R = N * post_nms_top_n.
struct Proposals {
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

  AnchorGrid grid(size_t level, const Shape& images, const Shape& head) const;
  Traits traits() const {
    return Traits("Proposals", {Reads::kType, Reads::kTable, Reads::kNumbers}, Gives::kPlain,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// A dense detector's candidates: on each level, the best pairs of an anchor and a class whose
/// sigmoid is above its image's threshold, decoded and clipped. They are ranked by logit, and
/// counted over rows, columns, anchors, then classes.
///
/// images [N, *, H, W] (its shape only), sizes, thresholds, then for each of L levels logits
/// [N, A * K, h, w] and deltas [N, A * 4, h, w] -> boxes [N, L * per_level, 4], scores and labels
/// f32 [N, L * per_level, 1]. Each level has its own rows. Unused ones are zero, with a label of
/// -1.
struct BestAnchors {
  enum Input : size_t { kImages, kSizes, kThresholds, kFirstLevel };

  std::vector<std::vector<Box>> anchors;  ///< For each level, A boxes around the origin.
  int per_level = 1000;
  BoxCoder coder;

  static size_t logits_input(size_t level) { return kFirstLevel + 2 * level; }
  static size_t deltas_input(size_t level) { return logits_input(level) + 1; }
  AnchorGrid grid(size_t level, const Shape& images, const Shape& head) const;
  Traits traits() const {
    return Traits("BestAnchors", {Reads::kType, Reads::kTable, Reads::kTable, Reads::kNumbers},
                  Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// Pools each region from the level that suits its size.
///
/// region boxes, counts, then for each level [N, C, h, w] -> [R, C, size, size].
struct RoiAlign {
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
  Traits traits() const {
    return Traits("RoiAlign", {Reads::kTable, Reads::kTable, Reads::kMap}, Gives::kMap,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// RoiAlign, and a convolution that covers each region. A pass joins the two, since a kernel can
/// then do them in either order.
///
/// region boxes, weight [K, C, size, size], bias [K], counts, then the levels -> [R, K, 1, 1].
struct RoiLinear {
  static constexpr size_t kCounts = 3;

  RoiAlign pool;
  Activation activation = Activation::kNone;

  template <class Inputs>
  static Inputs pool_inputs(Inputs inputs) {
    inputs.erase(inputs.begin() + kWeight, inputs.begin() + kCounts);
    return inputs;
  }
  Traits traits() const {
    return Traits(
        "RoiLinear",
        {Reads::kTable, Reads::kParameter, Reads::kParameter, Reads::kTable, Reads::kFactor},
        Gives::kMap, Reuses::kNever, Gaps::kNo, Effort::layer(layer_multiply_adds, activation));
  }
  Types infer(const Types& inputs) const;
};

/// region boxes, counts, deltas [R, 4 * classes], sizes -> boxes [R, classes, 4], clipped.
struct DecodeBoxes {
  BoxCoder coder;

  Traits traits() const {
    return Traits("DecodeBoxes", {Reads::kTable}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// Keeps what scores above its image's threshold, and suppresses overlaps within each class.
/// Class 0 is the background, unless the last one is. A box without area is dropped at the end,
/// after it has counted against the capacity.
///
/// boxes [R, classes, 4], scores [R, classes], region counts, thresholds -> detections.
/// A background that is last has no boxes, and the other classes may then share one: [R, 1, 4].
/// A source is one of the R rows. One more input may follow: see overlap_limits.h.
struct BatchedNms {
  float nms_threshold = 0.5F;
  int capacity = 100;
  float smallest_side = 1e-2F;
  bool background_last = false;

  Traits traits() const {
    return Traits("BatchedNms", {Reads::kTable}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

/// detections -> detections, with overlaps suppressed whatever their classes. Each keeps its
/// source.
struct NmsAcrossClasses {
  float nms_threshold = 0.5F;

  Traits traits() const {
    return Traits("NmsAcrossClasses", {Reads::kTable}, Gives::kPlain, Reuses::kNever, Gaps::kNo,
                  Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
