#include <limits>

#include "engine/backends/host/kernels.h"

namespace boxcar::host {

void select_boxes(const NonMaxSuppression& op, const Operands& io, const Suppress& suppress) {
  const auto threshold = [&](size_t input, float otherwise) {
    const bool given = io.inputs[input].type.elements() > 0;
    return given ? static_cast<float>(number_of(io.inputs[input])) : otherwise;
  };
  const float floor = threshold(4, -std::numeric_limits<float>::infinity());
  const Shape& shape = io.inputs[1].shape();
  const int64_t lists = io.outputs[0].dim(0) > 0 ? shape[0] * shape[1] : 0;
  std::ranges::fill(io.outputs[0].values<int64_t>(), 0);
  int64_t count = 0;
  for (int64_t list = 0; list < lists; ++list) {
    const int64_t image = list / shape[1];
    const float* scores = io.inputs[1].as<float>() + list * shape[2];
    Candidates candidates;
    for (int64_t i = 0; i < shape[2]; ++i) {
      if (!(scores[i] > floor)) continue;
      const float* box = io.inputs[0].as<float>() + 4 * (image * shape[2] + i);
      candidates.push_back({corners_of(box, op.centred), scores[i], static_cast<int32_t>(i)});
    }
    for (const Candidate& kept :
         suppress(std::move(candidates), threshold(3, 0), io.outputs[0].dim(0) / lists)) {
      std::ranges::copy(std::array<int64_t, 3>{image, list % shape[1], kept.group},
                        io.outputs[0].as<int64_t>() + 3 * count++);
    }
  }
  *io.outputs[1].as<int64_t>() = count;
}

}  // namespace boxcar::host
