#include "server/pipeline/stages.h"

#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "preprocessing/decode/decode.h"
#include "server/pipeline/decode_options.h"

namespace boxcar {
namespace {

RawPixels raw_pixels(const Request& request) {
  return {request.image, request.pixels->width, request.pixels->height, request.pixels->format};
}

void check_options(const Request& request, const Model& model) {
  if (const auto& threshold = request.threshold) {
    require(*threshold >= 0 && *threshold <= 1, "the threshold must be from 0 to 1, not ",
            *threshold);
    model.info().check_threshold(*threshold);
  }
  require(request.max_detections >= 0, "max_detections must not be negative");
}

ImageHeader read_header(const Request& request, const Model& model, const PipelineOptions& limits) {
  if (request.image.size() > limits.max_image_bytes) {
    fail(Code::kTooLarge, "the image has ", format_bytes(request.image.size()),
         ", and the limit is ", format_bytes(limits.max_image_bytes),
         "; use a smaller one, or raise --max-image-bytes");
  }
  ImageHeader header;
  if (request.pixels) {
    require(!model.info().input.four_channels,
            "the model takes four channels, and raw pixels have at most three; send a PNG or a "
            "TIFF file");
    header.size = checked_size(raw_pixels(request));
    header.decode_bytes = Image::bytes_for(header.size);
  } else {
    header = read_image_header(request.image, decode_options(model.info()));
  }
  if (int64_t{header.size.width} * header.size.height > limits.max_image_pixels) {
    fail(Code::kTooLarge, "the image is ", header.size.width, "x", header.size.height,
         ", and the limit is ", limits.max_image_pixels,
         " pixels; use a smaller one, or raise --max-image-pixels");
  }
  return header;
}

void check_fits_device(const Model& model, Size padded, size_t bytes) {
  const size_t room = model.device->memory;
  if (bytes <= room) return;
  fail(Code::kTooLarge, "the image becomes ", padded.width, "x", padded.height, ", which takes ",
       format_bytes(bytes), " or more, and the GPU has ", format_bytes(room),
       "; use a smaller one, or lower max_size");
}

/// In the host's memory.
size_t workspace_bytes(const Model& model, const Recipe& recipe, const Resources& resources) {
  const Size padded = recipe.padded;
  const size_t input = sizeof(float) * 3 * padded.height * padded.width;
  if (model.device->memory > 0) {
    for (const Model* copy : model.copies()) check_fits_device(*copy, padded, input);
    return 0;
  }
  // A size that is hopeless already is not worth a plan.
  if (input > resources.memory) return recipe.scratch_bytes + input;
  // Scratch grows with the threads, so this covers a run on fewer as well.
  return recipe.scratch_bytes + model.detector->arena_bytes(1, padded, resources.cores) +
         model.detector->other_bytes();
}

}  // namespace

JobSpec job_for(const Model& model, const Recipe& recipe, const Resources& resources) {
  const Size padded = recipe.padded;
  return {
      .model = model.key,
      .shape = static_cast<uint64_t>(padded.height) << 32U | static_cast<uint32_t>(padded.width),
      .size = static_cast<double>(padded.height) * padded.width,
      .workspace = workspace_bytes(model, recipe, resources),
      .batching = model.batching,
      .owner = model.name};
}

JobSpec admit(Task& task, const PipelineOptions& limits, const Resources& resources) {
  const Request& request = task.request;
  check_options(request, *task.model);
  task.classes = ClassFilter(request.labels, task.model->info().labels);
  const ImageHeader header = read_header(request, *task.model, limits);
  task.recipe = task.model->recipes->make(header.size);

  JobSpec spec = job_for(*task.model, task.recipe, resources);
  spec.bytes = request.image.size() + header.decode_bytes;
  return spec;
}

void set_up_gpus(const Task& task, int largest_batch) {
  const Size padded = task.recipe.padded;
  for (const Model* copy : task.model->copies()) {
    if (copy->graph) {
      copy->graph->set_up(task.inputs, 1);
      continue;
    }
    check_fits_device(*copy, padded, copy->detector->arena_bytes(1, padded, 1));
    // A batch that is too large fails in its run, and is split then.
    for (int images = 1; images <= largest_batch; ++images) {
      if (error_of([&] { copy->detector->set_up(images, padded, 1); })) break;
    }
  }
}

void decode(Task& task) {
  const TimePoint start = steady_now();
  task.image = task.request.pixels
                   ? to_image(raw_pixels(task.request))
                   : decode_image(task.request.image, decode_options(task.model->info()));
  require(task.image.size() == task.recipe.original,
          "the image is damaged: its pixels are not of the size that its header gives");
  std::string().swap(task.request.image);
  task.reply.timings.decode = steady_now() - start;
}

void run_batch(std::span<Task* const> tasks, Arena& arena, int threads, int worker) {
  const Model& model = tasks.front()->model->copy_for(worker);
  DetectorBatch batch{.padded = tasks.front()->recipe.padded, .threads = threads};
  Profiler* profiler = nullptr;
  for (const Task* task : tasks) {
    batch.images.push_back({task->recipe.size,
                            task->request.threshold.value_or(model.info().score_threshold),
                            task->classes.kept()});
    if (task->request.profiler != nullptr) profiler = task->request.profiler;
  }

  const ThreadScope scope(threads);
  Seconds preprocess{0};
  const auto resize_into = [&](InputImage which, Queue& queue, const TensorView& input) {
    const TimePoint start = steady_now();
    const Task& task = *tasks[which.index];
    model.device->prepare(
        task.recipe, which.fourth_channel ? task.image.fourth_channel() : task.image, queue, input);
    preprocess += steady_now() - start;
  };
  const TimePoint start = steady_now();
  auto found = model.detector->detect(batch, resize_into, arena, profiler);
  const Seconds inference = steady_now() - start - preprocess;

  for (size_t i = 0; i < tasks.size(); ++i) {
    Task& task = *tasks[i];
    task.found = std::move(found[i]);
    task.reply.timings.preprocess = preprocess;
    task.reply.timings.inference = inference;
    task.reply.batch_size = static_cast<int>(tasks.size());
  }
}

void map_back(Task& task) {
  const TimePoint start = steady_now();
  const auto most = static_cast<size_t>(task.request.max_detections);
  std::vector<LabelledDetection> kept;
  for (const Detection& found : task.found) {
    kept.push_back({task.recipe.to_original(found.box), found.score, found.label_id,
                    task.model->info().labels.at(found.label_id)});
    if (kept.size() == most) break;
  }
  task.reply.size = task.recipe.original;
  task.reply.detections = std::move(kept);
  task.reply.timings.postprocess = steady_now() - start;
}

}  // namespace boxcar
