#include "engine/models/parts/details.h"

namespace boxcar {

ValueId surviving_rows(GraphTail& tail, ValueId table, const ValueIds& detections) {
  const ValueId rows = tail.node(Unsqueeze{}, {detections[kDetectionSources], tail.list({2})});
  return tail.node(GatherNd{.batch_axes = 1}, {table, rows});
}

ValueId surviving_columns(GraphTail& tail, ValueId table, int64_t numbers,
                          const ValueIds& detections) {
  const ValueId sources = tail.node(Unsqueeze{}, {detections[kDetectionSources], tail.list({1})});
  const ValueId places = tail.node(Expand{}, {sources, tail.list({1, numbers, 1})});
  return tail.node(Transpose{{0, 2, 1}}, {tail.node(GatherElements{2}, {table, places})});
}

ValueId keypoints_from_rows(GraphTail& tail, ValueId rows, int keypoints, int numbers) {
  const ValueId points = tail.node(Reshape{}, {rows, tail.list({0, 0, keypoints, numbers})});
  if (numbers == 3) return points;
  return tail.node(Pad{}, {points, tail.list({0, 1}), tail.scalar(1), tail.list({3})});
}

}  // namespace boxcar
