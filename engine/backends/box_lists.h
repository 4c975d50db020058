#pragma once

#include <span>
#include <vector>

#include "engine/backends/kernel.h"
#include "engine/graph/ops/rotated_nms.h"

// Reading and writing the detection operators' "regions" and "detections" in host memory.

namespace boxcar {

struct Candidate {
  Box box;
  float score = 0;
  int32_t group = 0;   ///< Its class, or its pyramid level.
  int32_t source = 0;  ///< The row of the input that it came from.
};
using Candidates = std::vector<Candidate>;

struct Extent {
  float height;
  float width;
};

Extent size_of_image(const TensorView& sizes, int64_t image);

/// Best first; equal scores keep their order.
void sort_by_score(Candidates& candidates);

/// The first row of each image's regions, and then their total.
std::vector<int64_t> region_starts(const TensorView& counts);

/// The image that a row of regions belongs to.
int64_t image_of(const std::vector<int64_t>& starts, int64_t row);

/// Where a row of regions lies among detections [N, capacity].
inline int64_t detection_of(const std::vector<int64_t>& starts, int64_t row, int64_t capacity) {
  const int64_t image = image_of(starts, row);
  return image * capacity + row - starts[image];
}

/// Fills the outputs from one list for each image.
void write_regions(std::span<const Candidates> images, const Operands& io);

/// Fills one image's part of the outputs, with as many of `found` as fit.
void write_detections(int64_t image, const Candidates& found, const Operands& io);

/// Fills the rows that BestAnchors has for one level of one image.
void write_level(const BestAnchors& op, int64_t image, size_t level, const Candidates& found,
                 const Operands& io);

/// What BatchedNms considers among the regions from `first` up to `end`, in their order.
Candidates class_candidates(const BatchedNms& op, const Operands& io, int64_t image, int64_t first,
                            int64_t end);

/// Those that have an area.
Candidates without_empty(Candidates candidates);

/// One image's part of the inputs.
Candidates read_detections(int64_t image, const Operands& io);

/// From RotatedNms' table.
Gaussian gaussian_of(int64_t image, const Candidate& candidate, const Operands& io);

}  // namespace boxcar
