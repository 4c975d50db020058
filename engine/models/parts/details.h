#pragma once

#include <functional>
#include <optional>

#include "engine/models/parts/graph_tail.h"

namespace boxcar {

/// The values that a graph gives for its DetailSpec, in pixels of the network's input. N is the
/// number of images, and D the capacity of the detections.
struct DetailValues {
  std::optional<ValueId> keypoints;      ///< [N, D, K, 3]: x, y and score.
  std::optional<ValueId> rotated_boxes;  ///< [N, D, 5]: centre, size and radians.
  /// By the MaskKind, [N, D, P] weights of the prototypes, or [N, D, M, M] probabilities.
  std::optional<ValueId> masks;
  std::optional<ValueId> prototypes;  ///< [N, P, h, w], over the whole padded input.
};

/// Adds the details to a graph, for the "detections" that survive all suppression.
using BuildDetails = std::function<DetailValues(const ValueIds& detections)>;

/// From [N, B, columns], the row that each of SelectBoxes' detections came from: [N, D, columns].
ValueId surviving_rows(GraphTail& tail, ValueId table, const ValueIds& detections);
/// The same from a table that is transposed, [N, numbers, B].
ValueId surviving_columns(GraphTail& tail, ValueId table, int64_t numbers,
                          const ValueIds& detections);

/// DetailValues' keypoints from [N, D, keypoints * numbers]. Those of two numbers get a score of 1.
ValueId keypoints_from_rows(GraphTail& tail, ValueId rows, int keypoints, int numbers);

}  // namespace boxcar
