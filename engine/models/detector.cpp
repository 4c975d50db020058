#include "engine/models/detector.h"

#include <algorithm>
#include <random>
#include <utility>

#include "engine/models/detector_graph.h"
#include "engine/runtime/compiled_model.h"

namespace boxcar {

void DetectorInfo::check_threshold(float threshold) const {
  require(threshold >= score_floor, "the model has a threshold of ", score_floor,
          " built in, so one of ", threshold, " cannot be served; ask for ", score_floor,
          " or more, or export it with a lower one");
}

Detector::Detector(NamedTensors weights, Settings settings, std::shared_ptr<const Backend> backend,
                   const Options& options)
    : Detector(build_detector_graph(std::move(weights), std::move(settings), options.strict),
               std::move(backend), options.threads) {}

Detector::Detector(DetectorGraph built, std::shared_ptr<const Backend> backend, int threads)
    : info_(std::move(built.info)),
      driver_(std::move(built.driver)),
      model_(std::make_unique<CompiledModel>(std::move(built.graph), std::move(backend), threads)) {
}

Detector::~Detector() = default;

void Detector::fill_with_noise(InputImage /*image*/, Queue& queue, const TensorView& input) {
  queue.upload(input, [](const TensorView& host) {
    std::minstd_rand random;
    std::uniform_real_distribution<float> noise(-2, 2);
    for (float& value : host.values<float>()) value = noise(random);
  });
}

std::vector<Detections> Detector::detect(const DetectorBatch& batch, const FillImage& fill,
                                         Arena& arena, Profiler* profiler) const {
  if (batch.images.empty()) return {};
  return driver_->detect(*model_, info_.details, batch, fill, arena, profiler);
}

std::shared_ptr<const Plan> Detector::plan(int images, Size padded, int threads,
                                           bool with_masks) const {
  return model_->plan(driver_->input_shapes(images, padded), threads,
                      Detections::count_outputs(info_.details, with_masks));
}

size_t Detector::arena_bytes(int images, Size padded, int threads, bool with_masks) const {
  return plan(images, padded, threads, with_masks)->arena_bytes;
}

size_t Detector::mask_source_bytes(Size padded, int threads) const {
  const auto whole = plan(1, padded, threads, /*with_masks=*/true);
  size_t bytes = 0;
  for (size_t i = Detections::count_outputs(info_.details, false); i < whole->outputs.size(); ++i)
    bytes += whole->types[whole->outputs[i]].bytes();
  return bytes;
}

void Detector::set_up(int images, Size padded, int threads, bool with_masks) const {
  plan(images, padded, threads, with_masks)->set_up();
}

size_t Detector::other_bytes() const { return model_->heap_bytes(); }

void Detector::reserve(Size padded, int threads, Arena& arena) const {
  const size_t bytes = arena_bytes(1, padded, threads);
  const Backend& backend = model_->backend();
  std::byte* memory = arena.reserve(backend, bytes);
  if (backend.on_host()) std::fill_n(memory, bytes, std::byte{});
}

std::vector<OperatorInfo> Detector::operators(Size padded, int threads) const {
  const auto plan = model_->plan(driver_->input_shapes(1, padded), threads);
  std::vector<OperatorInfo> operators;
  if (!model_->backend().on_host() && !plan->is_routine) {
    Arena arena;
    Profiler profiler;
    detect({padded, {{padded, info_.score_floor}}, threads}, fill_with_noise, arena, &profiler);
    for (const OperatorProfile& profile : profiler.operators()) operators.push_back(profile.info);
    return operators;
  }
  for (size_t i = 0; i < plan->steps.size(); ++i)
    operators.push_back(model_->describe_step(*plan, i));
  return operators;
}

}  // namespace boxcar
