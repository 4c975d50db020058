#include "server/quantize/photos.h"

#include <cmath>
#include <filesystem>
#include <map>
#include <random>
#include <set>

#include "server/base/log.h"
#include "server/base/progress.h"
#include "server/evaluation/annotations.h"
#include "server/files/files.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// The score threshold at which an R-CNN's mAP is published.
constexpr float kUsualThreshold = 0.05F;
constexpr size_t kLeastPhotos = 12;
// More move neither the scales nor the verdict.
constexpr size_t kMostCalibration = 500;
constexpr size_t kMostHeldOut = 100;

Task decode_task(const ModelHandle& model, Request request, const PipelineOptions& limits,
                 int threads) {
  Task task{.request = std::move(request), .model = model};
  const DetectorInfo& info = model->info();
  task.request.options.threshold =
      std::max(info.score_floor, std::min(info.score_threshold, kUsualThreshold));
  const size_t budget = limits.max_memory > 0 ? limits.max_memory : default_memory_budget();
  JobSpec spec = model->admit(task, limits, {threads, budget});
  spec.add(model->plan(task, limits, {threads, budget}));
  if (spec.bytes + spec.workspace > budget) {
    fail(Code::kTooLarge, "it takes ", format_bytes(spec.bytes + spec.workspace), ", and there is ",
         format_bytes(budget), "; use a smaller photo, or raise --max-memory");
  }
  model->decode(task);
  return task;
}

/// The frame repeats the pixels at the edge, so that it adds no edge of its own.
Request framed(const Image& image, const std::array<int, 4>& frame) {
  const Size size = image.size();
  Request request{
      .pixels = PixelLayout{size.width + frame[0] + frame[2], size.height + frame[1] + frame[3]}};
  for (int y = -frame[1]; y < size.height + frame[3]; ++y) {
    const auto* row = reinterpret_cast<const char*>(image.row(std::clamp(y, 0, size.height - 1)));
    for (int x = -frame[0]; x < size.width + frame[2]; ++x) {
      request.image.append(row + ptrdiff_t{3} * std::clamp(x, 0, size.width - 1), 3);
    }
  }
  return request;
}

/// Finds a file's annotation by the end of its path.
class AnnotationIndex {
 public:
  explicit AnnotationIndex(const CocoDataset* dataset) {
    if (dataset == nullptr) return;
    for (const CocoDataset::Photo& photo : dataset->photos) {
      by_name_.emplace(fs::path(photo.file_name).filename(), &photo);
    }
  }

  const CocoDataset::Photo* find(const std::string& file) const {
    std::error_code error;
    const fs::path path = fs::absolute(file, error).lexically_normal();
    const auto [first, end] = by_name_.equal_range(path.filename());
    for (auto entry = first; entry != end; ++entry) {
      const fs::path listed = fs::path("/") / entry->second->file_name;
      if (path.native().ends_with(listed.lexically_normal().native())) return entry->second;
    }
    return nullptr;
  }

 private:
  std::multimap<std::string, const CocoDataset::Photo*> by_name_;
};

/// Not std::shuffle, whose order depends on the standard library.
std::vector<std::string> shuffled(std::vector<std::string> files) {
  std::mt19937 random(1);
  for (size_t i = files.size(); i > 1; --i) std::swap(files[i - 1], files[random() % i]);
  return files;
}

std::vector<std::string> usable(const std::vector<std::string>& files, const PhotoRunner& runner,
                                const ModelHandle& model) {
  constexpr size_t kMost = kMostCalibration + kMostHeldOut;
  std::vector<std::string> kept;
  std::vector<std::string> problems;
  std::set<size_t> seen;
  size_t repeats = 0;
  Progress progress("reading photos", std::min(files.size(), kMost));
  for (size_t i = 0; i < files.size() && kept.size() < kMost; ++i) {
    try {
      const bool is_new =
          seen.insert(std::hash<std::string>()(runner.check(model, files[i]))).second;
      is_new ? kept.push_back(files[i]) : void(++repeats);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
    progress.update(kept.size());
  }
  progress.erase();
  const std::string unreadable = join_some(problems, 2);
  require(!kept.empty(), "none of the photos can be read: ", unreadable);
  if (!problems.empty()) log_warning(cat("left out, since they cannot be read: ", unreadable));
  if (repeats > 0) log_warning(cat("left out, since they repeat others: ", repeats, " photos"));
  require(kept.size() >= kLeastPhotos, "too few photos: there ", kept.size() == 1 ? "is " : "are ",
          kept.size(), ", and it takes at least ", kLeastPhotos,
          " different ones; give about 100 that are like those that the model will see");
  return kept;
}

}  // namespace

std::string PhotoRunner::check(const ModelHandle& model, const std::string& file) const {
  return with_context(quote(file), [&] {
    std::string bytes = read_file(file, limits_.max_image_bytes);
    decode_task(model, {.image = bytes}, limits_, threads_);
    return bytes;
  });
}

Reply PhotoRunner::run(const ModelHandle& model, const std::string& file, Profiler* profiler) {
  return with_context(quote(file), [&] {
    Task task =
        decode_task(model, {.image = read_file(file, limits_.max_image_bytes)}, limits_, threads_);
    task.request.profiler = profiler;
    return run(task);
  });
}

Reply PhotoRunner::run(Task& task) {
  Task* const batch = &task;
  task.model->run({&batch, 1}, {arena_, limits_, threads_});
  return std::move(task.reply);
}

Detections PhotoRunner::run_view(const ModelHandle& model, const std::string& file, int view) {
  // Left, top, right and bottom, as shares of the photo's sides.
  constexpr std::array<std::array<double, 4>, kViews> kFrames = {
      {{0.013, 0.021, 0.017, 0.009}, {0.037, 0.011, 0.013, 0.039}, {0.023, 0.047, 0.047, 0.023}}};
  return with_context(quote(file), [&] {
    const Image image =
        decode_task(model, {.image = read_file(file, limits_.max_image_bytes)}, limits_, threads_)
            .image;
    const std::array sides = {image.size().width, image.size().height};
    std::array<int, 4> frame{};
    for (size_t i = 0; i < frame.size(); ++i) {
      frame[i] = static_cast<int>(std::ceil(kFrames[view][i] * sides[i % 2]));
    }
    // The photo itself was within the limits.
    const PipelineOptions limits{
        .max_image_bytes = SIZE_MAX, .max_image_pixels = INT64_MAX, .max_memory = SIZE_MAX};
    Request request = framed(image, frame);
    request.options.masks = MaskFormat::kNone;  // Only its boxes become labels.
    Task task = decode_task(model, std::move(request), limits, threads_);
    Detections found = run(task).detections;
    found.move_to_original(
        {{static_cast<float>(-frame[0]), static_cast<float>(-frame[1])}, image.size()});
    return found;
  });
}

Photos choose_photos(const std::vector<std::string>& files, const PhotoRunner& runner,
                     const ModelHandle& model, const CocoDataset* annotations) {
  const AnnotationIndex index(annotations);
  std::vector<std::string> order = shuffled(files);
  size_t annotated = 0;
  for (size_t i = 0; i < order.size() && annotated < kMostHeldOut; ++i) {
    if (index.find(order[i]) != nullptr) std::swap(order[annotated++], order[i]);
  }
  order = usable(order, runner, model);

  const auto middle = order.begin() + std::min<ptrdiff_t>(std::ssize(order) / 3, kMostHeldOut);
  Photos photos{{middle, order.end()}, {order.begin(), middle}};
  const bool upright = model->info().input.apply_exif_orientation;
  std::vector<std::string> turned;
  for (const std::string& file : photos.held_out) {
    const CocoDataset::Photo* photo = index.find(file);
    if (photo == nullptr) break;
    photos.annotations.push_back(*photo);
    with_context(quote(file), [&] {
      if (fit_to_photo(photos.annotations.back(), read_file(file), upright)) turned.push_back(file);
    });
  }
  warn_of_turned_photos(turned, upright);
  require(annotations == nullptr || !photos.annotations.empty(),
          "--annotations lists none of these photos; add the folder of those that it does");
  return photos;
}

}  // namespace boxcar
