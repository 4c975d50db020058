#include "engine/models/detector.h"

#include <algorithm>
#include <utility>

#include "engine/models/architecture.h"
#include "engine/runtime/executor.h"

namespace boxcar {
namespace {

std::vector<Shape> input_shapes(int64_t images, Size padded) {
  return {{images, 3, padded.height, padded.width}, {images, 2}, {images}};
}

std::vector<std::vector<Detection>> unpack(const std::vector<Tensor>& outputs) {
  std::vector<std::vector<Detection>> images;
  for (const int32_t count : outputs[3].values<int32_t>()) {
    const int64_t first = std::ssize(images) * outputs[1].dim(1);
    std::vector<Detection>& found = images.emplace_back();
    for (int64_t i = first; i < first + count; ++i) {
      const float* box = outputs[0].as<float>() + 4 * i;
      found.push_back({{box[0], box[1], box[2], box[3]},
                       outputs[1].as<float>()[i],
                       outputs[2].as<int32_t>()[i]});
    }
  }
  return images;
}

}  // namespace

Detector::Detector(NamedTensors weights, Settings settings, std::shared_ptr<const Backend> backend,
                   const Options& options) {
  DetectorGraph built =
      build_detector_graph(std::move(weights), std::move(settings), options.strict);
  info_ = std::move(built.info);
  model_ =
      std::make_unique<CompiledModel>(std::move(built.graph), std::move(backend), options.threads);
}

Detector::~Detector() = default;

std::vector<std::vector<Detection>> Detector::detect(const DetectorBatch& batch,
                                                     const FillImages& fill, Arena& arena,
                                                     Profiler* profiler) const {
  if (batch.images.empty()) return {};
  const auto sizes = [&](const TensorView& view) {
    auto* next = view.as<int32_t>();
    for (const DetectorBatch::Image& image : batch.images) {
      *next++ = image.size.height;
      *next++ = image.size.width;
    }
  };
  const auto thresholds = [&](const TensorView& view) {
    auto* next = view.as<float>();
    for (const DetectorBatch::Image& image : batch.images) *next++ = image.score_threshold;
  };
  const auto plan =
      model_->plan(input_shapes(std::ssize(batch.images), batch.padded), batch.threads);
  return unpack(execute(*model_, *plan, {fill, sizes, thresholds}, arena, profiler));
}

size_t Detector::arena_bytes(int images, Size padded, int threads) const {
  return model_->plan(input_shapes(images, padded), threads)->arena_bytes;
}

void Detector::reserve(Size padded, int threads, Arena& arena) const {
  const size_t bytes = arena_bytes(1, padded, threads);
  const Backend& backend = model_->backend();
  const TensorView all{f32({static_cast<int64_t>(bytes / sizeof(float))}),
                       arena.reserve(backend, bytes)};
  backend.open_queue(threads)->upload(
      all, [](const TensorView& host) { std::ranges::fill(host.values<float>(), 0.0F); });
}

std::vector<OperatorInfo> Detector::operators(Size padded, int threads) const {
  const auto plan = model_->plan(input_shapes(1, padded), threads);
  std::vector<OperatorInfo> operators;
  for (size_t i = 0; i < plan->steps.size(); ++i)
    operators.push_back(model_->describe_step(*plan, i));
  return operators;
}

}  // namespace boxcar
