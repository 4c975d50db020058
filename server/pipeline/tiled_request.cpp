#include "server/pipeline/tiled_request.h"

#include <algorithm>
#include <vector>

#include "engine/masks/make_masks.h"
#include "preprocessing/decode/strips/strip_image.h"
#include "server/pipeline/image_model.h"
#include "server/tiling/merge.h"

namespace boxcar {
namespace {

/// How many of a request's passes are queued or running at once: enough to keep every worker busy,
/// and so few that another client's request never waits for more than one more round of them.
size_t window_for(const ImageModel& model, const JobContext& context) {
  const int batch = model.batching.max_batch_size.value_or(context.limits.batching.max_batch_size);
  const auto workers = static_cast<size_t>(context.scheduler->shares().workers());
  return context.resources.offloads ? workers * batch : workers + 1;
}

/// Few tiles come near the model's limit, so a large image reserves room for fewer than they might
/// find.
size_t detections_to_reserve(size_t passes, size_t most_of_each) {
  constexpr size_t kForAll = 250'000;
  constexpr size_t kForEach = 32;
  return std::min(passes * most_of_each, std::max(kForAll, passes * kForEach));
}

/// A request from its admission to its reply. Its jobs keep it alive.
///
/// It reserves all of its memory at once, and only its first job asks for a place in the queue.
/// When that one is prepared, the others follow as sequels, a window at a time.
class TiledRequest : public std::enable_shared_from_this<TiledRequest> {
 public:
  TiledRequest(const Task& task, const ImageHeader& header, const Tiling& tiling,
               JobContext& context);

  void start(Task& task, Replier& replier);

 private:
  class PassJob;

  size_t bytes_needed(const Request& request, const ImageHeader& header) const;
  void submit(size_t pass);
  void describe(size_t pass, ModelJob& job) const;
  void check_fits(size_t workspace) const;
  void open();
  Image pixels_of(size_t pass);
  void take(size_t pass, Detections found, std::optional<Error> error);
  void keep(size_t pass, Detections found);
  void advance();
  void reply();

  const ImageModel& model_;
  JobContext& context_;
  const Size size_;
  const size_t window_;
  std::vector<TilePass> passes_;  ///< In the order that they are read.
  size_t whole_ = 0;              ///< The whole image's place among them.
  size_t most_detections_ = 0;
  size_t mask_allowance_ = 0;
  size_t bytes_ = 0;

  Task task_;
  std::optional<Replier> replier_;
  Image image_;  ///< Unless it is read in strips.
  std::shared_ptr<void> held_bytes_;
  std::shared_ptr<void> held_workspace_;
  TimePoint opened_;
  std::stop_source abandoned_;
  std::optional<std::stop_callback<std::function<void()>>> on_cancel_;

  std::mutex mutex_;
  size_t started_ = 1;
  size_t ended_ = 0;
  size_t detections_ = 0;
  size_t mask_bytes_ = 0;
  std::vector<char> has_ended_;
  size_t oldest_ = 0;  ///< The first pass that has not ended.
  std::optional<Error> error_;
};

class TiledRequest::PassJob final : public ModelJob {
 public:
  PassJob(std::shared_ptr<TiledRequest> request, size_t pass)
      : ModelJob(request->context_), request_(std::move(request)), pass_(pass) {}

  void finish(std::optional<Error> error) noexcept override {
    if (error && error->code() == Code::kResourceExhausted) {
      if (auto hopeless = error_of([&] { request_->check_fits(spec.workspace); })) error = hopeless;
    }
    request_->take(pass_, end().detections, std::move(error));
  }

 private:
  void load() override {
    if (pass_ == 0) request_->open();
    task.image = request_->pixels_of(pass_);
  }

  std::shared_ptr<TiledRequest> request_;
  size_t pass_;
};

TiledRequest::TiledRequest(const Task& task, const ImageHeader& header, const Tiling& tiling,
                           JobContext& context)
    : model_(static_cast<const ImageModel&>(*task.model)),
      context_(context),
      size_(header.size),
      window_(window_for(model_, context)) {
  const Request& request = task.request;
  std::vector<ImageRegion> tiles = tile_grid(size_, tiling, context.limits.max_tiles);
  if (request.strips) tiles = request.strips->plan(std::move(tiles));
  passes_.reserve(tiles.size() + 1);
  for (const ImageRegion& tile : tiles) passes_.push_back({.region = tile});
  // Strips have their overview only at the end. Otherwise it goes first, beside the first tiles.
  whole_ = request.strips ? tiles.size() : 0;
  passes_.insert(
      passes_.begin() + static_cast<ptrdiff_t>(whole_),
      {.region = {.size = size_}, .reduction = request.strips ? request.strips->reduction() : 1});
  has_ended_.resize(passes_.size());

  most_detections_ = detections_to_reserve(passes_.size(), model_.info().max_detections);
  if (task.reply.masks != MaskFormat::kNone) {
    require(int64_t{size_.width} * size_.height <= kMostMaskPixels, "the image is ", size_.width,
            "x", size_.height, ", and COCO's run lengths count at most ", kMostMaskPixels,
            " pixels; ask for masks=none, or cut the image up");
    mask_allowance_ = mask_bytes(size_, {}, model_.info().max_detections, 1);
  }
  bytes_ = bytes_needed(request, header);
  held_bytes_ = context.scheduler->reserve({.bytes = bytes_});
}

size_t TiledRequest::bytes_needed(const Request& request, const ImageHeader& header) const {
  const DetectorInfo& info = model_.info();
  const size_t tile = Image::bytes_for(passes_[whole_ == 0 ? 1 : 0].region.size);
  const size_t source = request.strips ? request.strips->most_bytes(window_)
                                       : request.image.size() + header.decode_bytes;
  return source + window_ * tile * (info.input.four_channels ? 2 : 1) + mask_allowance_ +
         merge_bytes(most_detections_, info.details.keypoints);
}

void TiledRequest::start(Task& task, Replier& replier) {
  task_ = std::move(task);
  replier_ = std::move(replier);
  on_cancel_.emplace(task_.request.cancelled, [this] { abandoned_.request_stop(); });
  submit(0);
}

void TiledRequest::submit(size_t pass) {
  const auto job = std::make_shared<PassJob>(weak_from_this().lock(), pass);
  const std::optional<Error> refusal = error_of([&] {
    describe(pass, *job);
    ModelJob::submit(job);
  });
  if (refusal) job->finish(refusal);
}

/// The scheduler sees the request's memory and a job's apart, so it cannot tell that the two will
/// never fit together.
void TiledRequest::check_fits(size_t workspace) const {
  MemoryLedger(context_.scheduler->gauges().memory_budget, 0)
      .check_size({.bytes = bytes_, .workspace = workspace});
}

void TiledRequest::describe(size_t pass, ModelJob& job) const {
  Task& task = job.task;
  task.model = task_.model;
  task.classes = task_.classes;
  RequestOptions& options = task.request.options = task_.request.options;
  // The merge makes the cut and any polygons, from all of a pass's run lengths.
  options.max_detections = 0;
  if (options.masks == MaskFormat::kPolygons) options.masks = MaskFormat::kRle;
  task.request.deadline = task_.request.deadline;
  task.request.cancelled = abandoned_.get_token();
  job.spec = model_.admit_pixels(task, passes_[pass].seen_size(), context_.resources);
  job.spec.is_sequel = pass > 0;
  job.spec.sequels = pass > 0 ? 0 : std::ssize(passes_) - 1;
}

/// Sees to it that every pass can run, decodes the image, and lets the other passes start.
void TiledRequest::open() {
  const TimePoint start = steady_now();
  size_t workspace = 0;
  for (const TilePass* pass : {&passes_.front(), &passes_.back()}) {
    const Recipe recipe = model_.recipe_for(pass->seen_size());
    workspace = std::max(
        workspace, model_.job_for(recipe, context_.resources, task_.request.options).workspace);
  }
  check_fits(workspace);
  held_workspace_ = context_.scheduler->reserve({.workspace = workspace});
  if (!task_.request.strips) image_ = model_.decode_request(task_.request, size_);
  opened_ = steady_now();
  task_.reply.timings.decode = opened_ - start;
  advance();
}

Image TiledRequest::pixels_of(size_t pass) {
  if (const auto& strips = task_.request.strips)
    return pass == whole_ ? strips->overview() : strips->take(pass);
  return pass == whole_ ? image_ : crop(image_, passes_[pass].region);
}

/// Under the mutex.
void TiledRequest::keep(size_t pass, Detections found) {
  detections_ += found.size();
  if (detections_ > most_detections_) {
    fail(Code::kTooLarge, "the tiles have more than the ", most_detections_,
         " detections that memory was reserved for; raise the threshold, or use larger tiles");
  }
  for (const Mask& mask : found.masks) mask_bytes_ += mask.counts.size();
  check_mask_bytes(mask_bytes_, mask_allowance_);
  passes_[pass].found = std::move(found);
}

void TiledRequest::take(size_t pass, Detections found, std::optional<Error> error) {
  std::unique_lock lock(mutex_);
  if (!error) error = error_of([&] { keep(pass, std::move(found)); });
  if (!error_) error_ = std::move(error);
  has_ended_[pass] = 1;
  while (oldest_ < passes_.size() && has_ended_[oldest_] != 0) ++oldest_;
  const bool failed = error_.has_value();
  const bool is_last = ++ended_ == (failed ? started_ : passes_.size());
  lock.unlock();
  if (is_last) return reply();
  if (failed) {
    abandoned_.request_stop();
  } else {
    advance();
  }
}

/// Starts the passes that the window has room for.
void TiledRequest::advance() {
  while (true) {
    std::unique_lock lock(mutex_);
    // Strips keep their rows for the oldest pass. A decoded image need not wait for a slow one.
    const size_t under_way = started_ - (task_.request.strips ? oldest_ : ended_);
    if (error_ || started_ == passes_.size() || under_way >= window_) return;
    const size_t pass = started_++;
    lock.unlock();
    submit(pass);
  }
}

void TiledRequest::reply() {
  on_cancel_.reset();
  image_ = {};
  Reply reply = std::move(task_.reply);
  std::optional<Error> error = error_;
  if (!error) {
    const TimePoint start = steady_now();
    const RequestOptions& options = task_.request.options;
    error = error_of([&] {
      reply.detections = merge_passes(passes_, {.image = size_,
                                                .masks = reply.masks,
                                                .most_detections = options.max_detections,
                                                .most_mask_bytes = mask_allowance_ - mask_bytes_});
    });
    reply.size = size_;
    reply.batch_size = 1;
    reply.timings.inference = start - opened_;
    reply.timings.postprocess = steady_now() - start;
  }
  for (TilePass& pass : passes_) pass.found = {};
  task_.model.reset();
  held_bytes_.reset();
  held_workspace_.reset();
  if (replier_) replier_->send(std::move(reply), std::move(error));
}

}  // namespace

bool start_in_tiles(Task& task, JobContext& context, Replier& replier) {
  const auto* model = dynamic_cast<const ImageModel*>(task.model.get());
  if (model == nullptr) return false;
  const Tiling tiling = model->tiling_for(task.request.options);
  if (tiling.side == 0 && !task.request.strips) return false;
  const ImageHeader header = model->check_request(task, context.limits);
  if (!task.request.strips && std::max(header.size.width, header.size.height) <= tiling.side)
    return false;
  std::make_shared<TiledRequest>(task, header, tiling, context)->start(task, replier);
  return true;
}

}  // namespace boxcar
