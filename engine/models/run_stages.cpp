#include "engine/models/run_stages.h"

#include <utility>

#include "engine/models/built_driver.h"

namespace boxcar {

NamedTensors run_stages(DetectorGraph built, std::shared_ptr<const Backend> backend, int threads,
                        Size size, Size padded, const Detector::FillImage& fill) {
  const auto& [features, regions] = built.stages;
  ValueIds& wanted = built.graph.outputs;
  const ValueIds own = std::exchange(wanted, {built.graph.inputs[0]});
  wanted.insert(wanted.end(), features.begin(), features.end());
  wanted.insert(wanted.end(), regions.begin(), regions.end());
  // A calibration is refused by a graph that lacks some of its layers.
  if (built.graph.quantization) wanted.insert(wanted.end(), own.begin(), own.end());

  const CompiledModel model(std::move(built.graph), std::move(backend), threads);
  const DetectorBatch batch{padded, {{size}}, threads};
  Arena arena;
  const std::vector<Tensor> outputs =
      execute(model, *model.plan(built.driver->input_shapes(1, padded), threads),
              built_inputs(batch, fill, built.info.input.four_channels), arena);

  NamedTensors stages;
  for (size_t i = 0; i <= features.size(); ++i) {
    const Shape& shape = outputs[i].shape();
    stages[i == 0 ? "input" : cat("features.", i - 1)] =
        outputs[i].reshaped({shape.begin() + 1, shape.end()});
  }
  if (!regions.empty()) {
    const Tensor& boxes = outputs[1 + features.size()];
    const int32_t count = *outputs[2 + features.size()].as<int32_t>();
    stages["proposals"] =
        Tensor::floats({count, 4}, boxes.values<float>().first(4 * static_cast<size_t>(count)));
  }
  return stages;
}

}  // namespace boxcar
