#include "server/pipeline/image_model.h"

#include <algorithm>
#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/arithmetic.h"
#include "engine/masks/make_masks.h"
#include "preprocessing/decode/decode.h"
#include "preprocessing/decode/strips/strip_image.h"
#include "server/pipeline/chore.h"
#include "server/pipeline/decode_options.h"

namespace boxcar {
namespace {

constexpr Size kUsualPhoto = {.height = 480, .width = 640};
// On the CPU, the run has a sixteenth of that photo's pixels, if the graph takes that.
constexpr int kShrink = 4;

RawPixels raw_pixels(const Request& request) {
  return {request.image, request.pixels->width, request.pixels->height, request.pixels->format};
}

void check_options(const RequestOptions& options, const DetectorInfo& info) {
  if (const auto& threshold = options.threshold) {
    require(*threshold >= 0 && *threshold <= 1, "the threshold must be from 0 to 1, not ",
            *threshold);
    info.check_threshold(*threshold);
  }
  if (const auto& overlap = options.nms_threshold) {
    require(*overlap >= 0 && *overlap <= 1, "nms_threshold must be from 0 to 1, not ", *overlap);
    require(info.takes_nms_threshold,
            "nms_threshold cannot be set, since this model has no NMS, or has it built into its "
            "ONNX graph; leave it out, or export the graph without NMS");
  }
  require(options.max_detections >= 0, "max_detections must not be negative");
  require(!options.track, "track follows objects from frame to frame, so it needs a video, a ",
          "camera or a DetectStream call; leave it out for a single image");
}

ImageHeader read_header(const Request& request, const Model& model, const PipelineOptions& limits) {
  if (request.strips) return {.size = request.strips->size()};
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

void check_fits_device(const Device& device, Size padded, size_t bytes) {
  const size_t room = device.memory;
  if (bytes <= room) return;
  fail(Code::kTooLarge, "the image becomes ", padded.width, "x", padded.height, ", which takes ",
       format_bytes(bytes), " or more, and the GPU has ", format_bytes(room),
       "; use a smaller one, or lower max_size");
}

Tiling read_tiling(const Settings& settings) {
  Tiling tiling;
  if (const Datum* side = settings.find("tile"); side != nullptr && !side->is_null())
    tiling.side = with_context("tile", [&] { return side->as_int(0, kMaxImageSide); });
  if (const Datum* share = settings.find("tile_overlap"); share != nullptr && !share->is_null()) {
    tiling.overlap =
        static_cast<float>(with_context("tile_overlap", [&] { return share->as_number(0, 1); }));
  }
  tiling.check();
  return tiling;
}

size_t input_bytes(Size padded) { return sizeof(float) * 3 * padded.height * padded.width; }

/// The most masks that a request can get.
int64_t most_masks(const RequestOptions& options, const DetectorInfo& info) {
  if (info.details.masks == MaskKind::kNone || options.masks == MaskFormat::kNone) return 0;
  const int64_t most = info.max_detections;
  return options.max_detections > 0 ? std::min<int64_t>(options.max_detections, most) : most;
}

/// Keeps what the request wants of `found`, in the original's pixels and with its labels' names.
void finish_reply(Task& task, Detections found) {
  const TimePoint start = steady_now();
  const RequestOptions& options = task.request.options;
  if (options.max_detections > 0) found.keep_best(options.max_detections);
  found.make_masks(task.recipe.way_back, options.masks, most_masks(options, task.model->info()));
  found.move_to_original(task.recipe.way_back);
  found.name_labels(task.model->info().labels);
  task.reply.size = task.recipe.original;
  task.reply.detections = std::move(found);
  task.reply.timings.postprocess = steady_now() - start;
}

}  // namespace

ImageModel::ImageModel(std::string name, int64_t version, std::vector<DeviceHandle> devices,
                       std::vector<std::unique_ptr<const Detector>> detectors)
    : Model(std::move(name), version, std::move(devices), detectors.front()->info().settings),
      detectors_(std::move(detectors)),
      recipes_(detector().info().input),
      tiling_(read_tiling(detector().info().settings)) {}

Tiling ImageModel::tiling_for(const RequestOptions& options) const {
  const Tiling tiling{options.tile.value_or(tiling_.side),
                      options.tile_overlap.value_or(tiling_.overlap)};
  tiling.check();
  require(tiling.side > 0 || !options.tile_overlap || options.tile,
          "tile_overlap needs tiles; give tile too, such as 640");
  return tiling;
}

std::string ImageModel::summary() const { return cat(" with ", info().labels.size(), " labels"); }

// A GPU's memory is not in the budget, and a size that is hopeless already is not worth a plan.
bool ImageModel::needs_plan(const Recipe& recipe, const Resources& resources) const {
  return device().memory == 0 && input_bytes(recipe.padded) <= resources.memory;
}

size_t ImageModel::unplanned_bytes(const Recipe& recipe, const Resources& resources,
                                   const RequestOptions& options) const {
  const Size padded = recipe.padded;
  const size_t input = input_bytes(padded);
  const int64_t masks = most_masks(options, info());
  const size_t for_masks = mask_bytes(recipe.original, padded, masks, resources.cores);
  if (device().memory > 0) {
    for (const DeviceHandle& gpu : devices) check_fits_device(*gpu, padded, input);
    // Planning for a GPU is too slow for admission. Prototypes are smaller than the input.
    return masks > 0 ? for_masks + input : 0;
  }
  if (!needs_plan(recipe, resources)) return recipe.scratch_bytes + input;
  return recipe.scratch_bytes + detector().other_bytes() + (masks > 0 ? for_masks : 0);
}

size_t ImageModel::planned_bytes(const Recipe& recipe, const Resources& resources,
                                 const RequestOptions& options) const {
  if (!needs_plan(recipe, resources)) return 0;
  const bool with_masks = most_masks(options, info()) > 0;
  // Scratch grows with the threads, so this covers a run on fewer as well.
  return detector().arena_bytes(1, recipe.padded, resources.cores, with_masks) +
         (with_masks ? detector().mask_source_bytes(recipe.padded, resources.cores) : 0);
}

JobSpec ImageModel::job_for(const Recipe& recipe, const Resources& resources,
                            const RequestOptions& options) const {
  JobSpec spec = unplanned_job(recipe, resources, options);
  spec.workspace += planned_bytes(recipe, resources, options);
  return spec;
}

JobSpec ImageModel::unplanned_job(const Recipe& recipe, const Resources& resources,
                                  const RequestOptions& options) const {
  const Size padded = recipe.padded;
  // A run with masks has another plan, and takes other time and memory.
  const uint64_t with_masks = most_masks(options, info()) > 0 ? 1 : 0;
  return {.model = key,
          .shape = with_masks << 63U | static_cast<uint64_t>(padded.height) << 32U |
                   static_cast<uint32_t>(padded.width),
          .size = static_cast<double>(padded.height) * padded.width,
          .workspace = unplanned_bytes(recipe, resources, options),
          .batching = batching,
          .owner = name};
}

ImageHeader ImageModel::check_request(Task& task, const PipelineOptions& limits) const {
  const Request& request = task.request;
  check_options(request.options, info());
  task.classes = ClassFilter(request.options.labels, info().labels);
  return read_header(request, *this, limits);
}

JobSpec ImageModel::admit_pixels(Task& task, Size size, const Resources& resources) const {
  task.recipe = recipe_for(size);
  JobSpec spec = unplanned_job(task.recipe, resources, task.request.options);
  if (needs_plan(task.recipe, resources)) task.plan_name = std::to_string(spec.shape);
  return spec;
}

JobSpec ImageModel::admit(Task& task, const PipelineOptions& limits,
                          const Resources& resources) const {
  const ImageHeader header = check_request(task, limits);
  JobSpec spec = admit_pixels(task, header.size, resources);
  spec.bytes = task.request.image.size() + header.decode_bytes;
  return spec;
}

MemoryNeeds ImageModel::plan(const Task& task, const PipelineOptions& /*limits*/,
                             const Resources& resources) const {
  return {.workspace = planned_bytes(task.recipe, resources, task.request.options)};
}

void ImageModel::set_up_gpus(const Task& task, int largest_batch) const {
  const Size padded = task.recipe.padded;
  const bool with_masks = most_masks(task.request.options, info()) > 0;
  for (size_t i = 0; i < devices.size(); ++i) {
    check_fits_device(*devices[i], padded, detectors_[i]->arena_bytes(1, padded, 1, with_masks));
    // A batch that is too large fails in its run, and is split then.
    for (int images = 1; images <= largest_batch; ++images) {
      if (error_of([&] { detectors_[i]->set_up(images, padded, 1, with_masks); })) break;
    }
  }
}

Image ImageModel::decode_request(Request& request, Size size) const {
  Image image = request.pixels ? to_image(raw_pixels(request))
                               : decode_image(request.image, decode_options(info()));
  require(image.size() == size,
          "the image is damaged: its pixels are not of the size that its header gives");
  std::string().swap(request.image);
  return image;
}

void ImageModel::decode(Task& task) const {
  const TimePoint start = steady_now();
  task.image = decode_request(task.request, task.recipe.original);
  task.reply.timings.decode = steady_now() - start;
}

void ImageModel::run(std::span<Task* const> tasks, const BatchContext& context) const {
  DetectorBatch batch{
      .padded = tasks.front()->recipe.padded, .threads = context.threads, .with_masks = false};
  Profiler* profiler = nullptr;
  for (const Task* task : tasks) {
    batch.images.push_back({task->recipe.size,
                            task->request.options.threshold.value_or(info().score_threshold),
                            task->classes.kept(), task->request.options.nms_threshold});
    if (most_masks(task->request.options, info()) > 0) batch.with_masks = true;
    if (task->request.profiler != nullptr) profiler = task->request.profiler;
  }

  const ThreadScope scope(context.threads);
  Seconds preprocess{0};
  const auto resize_into = [&](InputImage which, Queue& queue, const TensorView& input) {
    const TimePoint start = steady_now();
    const Task& task = *tasks[which.index];
    devices[device_of(context.worker)]->prepare(
        task.recipe, which.fourth_channel ? task.image.fourth_channel() : task.image, queue, input);
    preprocess += steady_now() - start;
  };
  const TimePoint start = steady_now();
  auto found = detector(context.worker).detect(batch, resize_into, context.arena, profiler);
  const Seconds inference = steady_now() - start - preprocess;

  for (size_t i = 0; i < tasks.size(); ++i) {
    Task& task = *tasks[i];
    finish_reply(task, std::move(found[i]));
    task.reply.timings.preprocess = preprocess;
    task.reply.timings.inference = inference;
    task.reply.batch_size = static_cast<int>(tasks.size());
  }
}

std::optional<Error> ImageModel::warm_up(Scheduler& scheduler, const Resources& resources) const {
  const std::optional<Error> error = error_of([&] {
    const Recipe recipe = recipe_for(kUsualPhoto);
    const Size usual = recipe.padded;
    JobSpec spec = job_for(recipe, resources);

    // Under no model's name, since its time says nothing of a run.
    JobSpec untimed_spec = spec;
    untimed_spec.model.clear();
    do_chore(scheduler, untimed_spec, [&](Arena& arena, const Lease& lease) {
      detector(lease.worker).reserve(usual, lease.threads(), arena);
    });

    const int shrink = info().takes_any_size && !resources.offloads ? kShrink : 1;
    const Size small = {static_cast<int>(ceil_div(usual.height, shrink)),
                        static_cast<int>(ceil_div(usual.width, shrink))};
    spec.size = static_cast<double>(small.height) * small.width;
    spec.shape = 0;
    const auto run = [&](Arena& arena, const Lease& lease) {
      detector(lease.worker)
          .detect({small, {{small, info().score_threshold}}, lease.threads()},
                  Detector::fill_with_noise, arena);
    };
    // On a GPU, each worker's first run starts the libraries, and its second records a graph.
    for (int untimed = resources.offloads ? 2 : 0; untimed > 0; --untimed) {
      do_chore(scheduler, untimed_spec, run, scheduler.shares().workers());
    }
    do_chore(scheduler, spec, run);
  });
  if (error && error->code() != Code::kUnavailable) {
    fail(error->code(), "model ", quote(name), " cannot run on a 640x480 image: ", error->what());
  }
  return std::nullopt;
}

}  // namespace boxcar
