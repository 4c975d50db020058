#include "engine/models/onnx/onnx_backbone.h"

#include <algorithm>
#include <cmath>

#include "engine/backends/reference/reference_backend.h"
#include "engine/graph/inference.h"

namespace boxcar {

std::vector<Level> join_backbone(GraphBuilder& graph, OnnxModel& backbone, ValueId images) {
  const Shape example = graph.shape(images);
  const Shape wanted = {kAny, 3, kAny, kAny};
  require(backbone.inputs.size() == 1 && backbone.inputs[0].shape.value_or(wanted) == wanted,
          "it takes ", to_string(backbone.inputs),
          ", not one input of [*, 3, *, *]; export it with the batch, height and width free");
  require(!backbone.rounds_by_batch,
          "its DynamicQuantizeLinear would make each image's boxes depend on the others in its "
          "batch; export it in floats");
  backbone.set_example({f32(example)});
  const std::vector<Known> values = infer_values(backbone.graph, {{f32(example)}}, compute_on_host);

  std::vector<Level> levels;
  for (const ValueId id : backbone.graph.outputs) {
    const TensorType type = values[id].type.value_or(TensorType());
    require(type.rank() == 4 && type.shape[0] == example[0] && type.elements() > 0 &&
                type.shape[2] <= example[2],
            "its output ", quote(backbone.outputs[levels.size()].name),
            " is not a map for each image, no larger than the image");
    backbone.graph.values[id].type = type;
    backbone.graph.values[id].typed = true;
    // MultiScaleRoIAlign takes the nearest power of two.
    const double shrink = static_cast<double>(example[2]) / static_cast<double>(type.shape[2]);
    levels.push_back({cat(levels.size()), {.stride = 1 << std::lround(std::log2(shrink))}});
  }
  const ValueIds maps = graph.splice(std::move(backbone.graph), {images});
  for (size_t i = 0; i < maps.size(); ++i) levels[i].map.value = maps[i];
  return levels;
}

}  // namespace boxcar
