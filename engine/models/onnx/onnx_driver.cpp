#include "engine/models/onnx/onnx_driver.h"

#include <algorithm>

#include "engine/models/built_driver.h"

namespace boxcar {

std::vector<Shape> OnnxDriver::input_shapes(int64_t images, Size padded) const {
  std::vector<Shape> shapes;
  for (const TensorType& type : inputs_.types(slots(images), padded)) shapes.push_back(type.shape);
  if (options_.takes_threshold) shapes.emplace_back();
  shapes.insert(shapes.end(), {{answered(images), 2},
                               {answered(images), static_cast<int64_t>(options_.labels) + 1},
                               {answered(images)}});
  return shapes;
}

std::vector<Detections> OnnxDriver::detect(const CompiledModel& model, const DetailSpec& details,
                                           const DetectorBatch& batch,
                                           const Detector::FillImage& fill, Arena& arena,
                                           Profiler* profiler) const {
  const auto count = std::ssize(batch.images);
  const int64_t room = slots(count);
  const int64_t each_run = answered(count);
  const auto plan = model.plan(input_shapes(count, batch.padded), batch.threads,
                               Detections::count_outputs(details, batch.with_masks));

  std::vector<Detections> found;
  for (int64_t first = 0, last = 0; first < count; first = ++last) {
    // No neighbour may change a result. So a graph's one threshold is that of all its images, and a
    // slot that is left over repeats the last of them.
    const float threshold = batch.images[first].score_threshold;
    while (last + 1 < std::min(first + each_run, count) &&
           (!options_.takes_threshold || batch.images[last + 1].score_threshold == threshold)) {
      ++last;
    }
    std::vector<Size> sizes;
    sizes.reserve(room);
    std::vector<DetectorBatch::Image> images;
    for (int64_t slot = 0; slot < room; ++slot)
      sizes.push_back(images.emplace_back(batch.images[std::min(first + slot, last)]).size);
    images.resize(each_run);
    const auto fill_run = [&](InputImage slot, Queue& queue, const TensorView& input) {
      fill({std::min<size_t>(first + slot.index, last), slot.fourth_channel}, queue, input);
    };
    std::vector<WriteInput> writers = inputs_.writers(fill_run, sizes, batch.padded);
    if (options_.takes_threshold) {
      writers.emplace_back([threshold](const TensorView& view) { *view.as<float>() = threshold; });
    }
    writers.insert(writers.end(),
                   {write_sizes(images), write_thresholds(images), write_overlaps(images)});
    auto answers = Detections::from_outputs(execute(model, *plan, writers, arena, profiler),
                                            details, batch.padded);
    for (int64_t image = first; image <= last; ++image) {
      found.push_back(std::move(answers[image - first]));
      for (const int32_t label_id : found.back().label_ids) {
        require(static_cast<size_t>(label_id) < options_.labels, "the model gave label id ",
                label_id, ", but has ", options_.labels,
                " labels; set `labels`, with one for each id");
      }
    }
  }
  return found;
}

}  // namespace boxcar
