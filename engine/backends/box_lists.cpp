#include "engine/backends/box_lists.h"

#include <algorithm>

namespace boxcar {

Extent size_of_image(const TensorView& sizes, int64_t image) {
  const int32_t* size = sizes.as<int32_t>() + 2 * image;
  return {static_cast<float>(size[0]), static_cast<float>(size[1])};
}

void sort_by_score(Candidates& candidates) {
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
}

std::vector<int64_t> region_starts(const TensorView& counts) {
  std::vector<int64_t> starts = {0};
  for (const int32_t count : counts.values<int32_t>()) starts.push_back(starts.back() + count);
  return starts;
}

int64_t image_of(const std::vector<int64_t>& starts, int64_t row) {
  return std::upper_bound(starts.begin(), starts.end(), row) - starts.begin() - 1;
}

void write_regions(std::span<const Candidates> images, const Operands& io) {
  Box* const first = io.outputs[0].as<Box>();
  Box* next = first;
  for (size_t n = 0; n < images.size(); ++n) {
    for (const Candidate& candidate : images[n]) *next++ = candidate.box;
    io.outputs[1].as<int32_t>()[n] = static_cast<int32_t>(images[n].size());
  }
  *io.outputs[2].as<int32_t>() = static_cast<int32_t>(next - first);
  std::fill(next, first + io.outputs[0].dim(0), Box{});
}

void write_detections(int64_t image, const Candidates& found, const Operands& io) {
  const int64_t capacity = io.outputs[1].dim(1);
  const int64_t count = std::min<int64_t>(capacity, std::ssize(found));
  for (int64_t i = 0; i < capacity; ++i) {
    const Candidate row = i < count ? found[i] : Candidate{};
    io.outputs[0].as<Box>()[image * capacity + i] = row.box;
    io.outputs[1].as<float>()[image * capacity + i] = row.score;
    io.outputs[2].as<int32_t>()[image * capacity + i] = row.group;
    io.outputs[kDetectionSources].as<int32_t>()[image * capacity + i] = row.source;
  }
  io.outputs[3].as<int32_t>()[image] = static_cast<int32_t>(count);
}

void write_level(const BestAnchors& op, int64_t image, size_t level, const Candidates& found,
                 const Operands& io) {
  const int64_t first = image * io.outputs[0].dim(1) + static_cast<int64_t>(level) * op.per_level;
  for (int64_t i = 0; i < op.per_level; ++i) {
    const Candidate row = i < std::ssize(found) ? found[i] : Candidate{.group = -1};
    io.outputs[0].as<Box>()[first + i] = row.box;
    io.outputs[1].as<float>()[first + i] = row.score;
    io.outputs[2].as<float>()[first + i] = static_cast<float>(row.group);
  }
}

Candidates class_candidates(const BatchedNms& op, const Operands& io, int64_t image, int64_t first,
                            int64_t end) {
  const int64_t classes = io.inputs[1].dim(1);
  const int64_t boxes_per_row = io.inputs[0].dim(1);
  const int32_t first_label = op.background_last ? 0 : 1;
  const Thresholds thresholds{io.inputs[3].as<float>(), io.inputs[3].dim(1)};
  Candidates candidates;
  for (int64_t row = first; row < end; ++row) {
    const Box* boxes = io.inputs[0].as<Box>() + row * boxes_per_row;
    const float* scores = io.inputs[1].as<float>() + row * classes;
    for (int32_t label = first_label; label < first_label + classes - 1; ++label) {
      const Box& box = boxes[boxes_per_row == 1 ? 0 : label];
      if (scores[label] > thresholds(image, label) && box.at_least(op.smallest_side)) {
        candidates.push_back({box, scores[label], label, static_cast<int32_t>(row)});
      }
    }
  }
  return candidates;
}

Candidates without_empty(Candidates candidates) {
  std::erase_if(candidates,
                [](const Candidate& one) { return one.box.width() <= 0 || one.box.height() <= 0; });
  return candidates;
}

Candidates read_detections(int64_t image, const Operands& io) {
  const int64_t first = image * io.inputs[1].dim(1);
  Candidates found;
  for (int64_t i = first; i < first + io.inputs[3].as<int32_t>()[image]; ++i) {
    found.push_back({io.inputs[0].as<Box>()[i], io.inputs[1].as<float>()[i],
                     io.inputs[2].as<int32_t>()[i], io.inputs[kDetectionSources].as<int32_t>()[i]});
  }
  return found;
}

Gaussian gaussian_of(int64_t image, const Candidate& candidate, const Operands& io) {
  const TensorView& table = io.inputs[RotatedNms::kTable];
  const int64_t row = image * table.dim(1) + candidate.source;
  return Gaussian::of(table.as<float>() + row * Gaussian::kBoxNumbers);
}

}  // namespace boxcar
