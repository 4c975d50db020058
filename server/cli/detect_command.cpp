#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <utility>

#include "server/base/log.h"
#include "server/cli/coco_printer.h"
#include "server/cli/commands.h"
#include "server/cli/label_writer.h"
#include "server/cli/pictures.h"
#include "server/cli/remote_service.h"
#include "server/cli/shared_flags.h"
#include "server/cli/videos.h"
#include "server/files/detect_files.h"
#include "server/files/files.h"
#include "server/pipeline/reply_json.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Prints one JSON line for each image, in the order given. An image that fails gets a line with
"error", the others go on, and the exit status is 1.

A video, a stream's URL or a camera such as /dev/video0 gets a line for each frame, with "frame"
and "time". It needs FFmpeg. A folder is searched for images only.

With --format yolo or voc, each image gets a label file in --output, for a person to correct. A
label file that is there already is kept.

Examples:
  boxcar detect --model hf:facebook/detr-resnet-50 photo.jpg
  boxcar detect --model checkpoint.pth photos/ --threshold 0.5 --draw pictures/
  boxcar detect --model yolo11n.pt street.mp4 --track --draw drawn/
  boxcar detect --model best.pt images/ --format yolo --output labels/
  boxcar detect --server localhost:8001 photos/ --format coco > results.json)";

/// As a shell reports Ctrl-C.
constexpr int kExitInterrupted = 130;

/// The files are the user's own, and may be of any size.
PipelineOptions detect_limits() { return {.max_tiles = 1'000'000}; }

struct DetectOptions {
  bool writes_labels() const { return format == "yolo" || format == "voc"; }

  std::vector<std::string> sources;
  std::string model;
  RemoteOptions remote;
  RequestOptions request;
  int64_t every = 1;
  std::string draw;
  std::string format = "jsonl";
  std::string output;
  bool relabel = false;
  ModelOptions loading;
  bool trust_any_stream = false;
  PipelineOptions pipeline = detect_limits();
};

void check_flags(const DetectOptions& options) {
  if (options.model.empty() == options.remote.address.empty()) {
    throw UsageError("give either --model MODEL or --server HOST:PORT");
  }
  if (options.remote.address.empty() && !options.remote.model.empty()) {
    throw UsageError("--name chooses among a server's models, so it needs --server");
  }
  if (options.remote.address.empty() && options.remote != RemoteOptions()) {
    throw UsageError("the flags for TLS and API keys need --server");
  }
  if (options.remote.tls_cert.empty() != options.remote.tls_key.empty()) {
    throw UsageError("give both --tls-cert and --tls-key");
  }
  const ModelOptions& given = options.loading;
  const ModelOptions usual;
  const PipelineOptions limits = detect_limits();
  if (!options.remote.address.empty() &&
      (!given.overrides.empty() || given.strict || given.threads != usual.threads ||
       given.device != usual.device || given.precision != usual.precision ||
       options.pipeline.max_image_pixels != limits.max_image_pixels ||
       options.pipeline.max_tiles != limits.max_tiles ||
       options.pipeline.max_memory != limits.max_memory)) {
    throw UsageError("with --server the model runs there, so give its flags to 'boxcar serve'");
  }
  for (const std::string& source : options.sources) {
    // As an image that is missing, it would be repeated, with any password in it.
    if (source.find("://") != std::string::npos && !is_url(source)) {
      throw UsageError("an argument has something before its URL; give the URL alone");
    }
  }
}

void check_format_flags(const DetectOptions& options) {
  const std::string& format = options.format;
  if (format != "jsonl" && format != "coco" && format != "mot" && !options.writes_labels()) {
    throw UsageError(
        "--format: expected jsonl or coco, for label files yolo or voc, or for a video mot, got " +
        quote(format));
  }
  if (options.writes_labels() && options.output.empty()) {
    throw UsageError(cat("--format ", format,
                         " writes a file for each image; name their folder with --output DIR"));
  }
  if (!options.writes_labels() && (!options.output.empty() || options.relabel)) {
    throw UsageError(cat(options.relabel ? "--relabel" : "--output",
                         " needs --format yolo or voc; other formats go to standard output"));
  }
}

void check_video_flags(const DetectOptions& options, size_t videos) {
  if (videos == 0 && (options.request.track || options.every != 1)) {
    throw UsageError(cat(options.request.track ? "--track" : "--every",
                         " needs a video, a stream or a camera; a folder gives only its images"));
  }
  if (options.format == "mot" && (videos != 1 || options.sources.size() != 1)) {
    throw UsageError("--format mot takes one video and nothing else, since its rows name no file");
  }
  if ((options.format == "coco" || options.writes_labels()) && videos > 0) {
    throw UsageError(
        cat("--format ", options.format, " is for images; for a video, give jsonl or mot"));
  }
}

/// A phone's folder has a clip beside many a photo, so a folder's videos are not taken unasked.
void tell_of_videos_in(const std::filesystem::path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!has_video_extension(entry->path().native())) continue;
    return log_info(
        cat("a folder gives only its images, so name any video that is wanted, such as ",
            quote(entry->path().native())));
  }
}

/// The arguments in their order, with each folder's images in its place.
struct Inputs {
  explicit Inputs(const DetectOptions& options) {
    for (const std::string& source : options.sources) {
      if (is_video(source)) {
        videos.push_back(source);
        images_before.push_back(images.size());
        continue;
      }
      tell_of_videos_in(source);
      const std::vector<std::string> listed =
          list_images({source}, [&](const std::filesystem::path& file) {
            return !options.draw.empty() && Pictures::drew(options.draw, file);
          });
      images.insert(images.end(), listed.begin(), listed.end());
    }
  }

  std::vector<std::string> images;
  std::vector<std::string> videos;
  std::vector<size_t> images_before;  ///< For each video.
};

LabelWriter::Options label_options(const DetectOptions& options) {
  return {options.format == "voc" ? LabelFormat::kVoc : LabelFormat::kYolo, options.output,
          options.relabel, options.sources, options.request.labels};
}

/// Prints or writes the replies for a run of the images, and returns how many failed.
size_t detect_images(ImageService& service, const DetectOptions& options,
                     const std::optional<Pictures>& pictures, std::optional<LabelWriter>& labels,
                     const std::vector<std::string>& all, size_t begin, size_t end) {
  if (begin == end) return 0;
  const std::vector<std::string> files(all.data() + begin, all.data() + end);
  DetectFilesOptions sending{options.request, options.pipeline.max_image_bytes};
  sending.request.track = false;
  if (labels && options.request.masks != MaskFormat::kNone) {
    sending.request.masks = options.format == "yolo" ? MaskFormat::kPolygons : MaskFormat::kNone;
  }
  if (pictures) {
    sending.also = [&](size_t index, std::string_view bytes, const Reply& reply) {
      pictures->write(begin + index, bytes, reply);
    };
    sending.also_in_strips = [&](size_t index, StripImage& strips, const Reply& reply) {
      pictures->write_overview(begin + index, strips, reply);
    };
  }
  std::optional<CocoPrinter> coco;
  if (options.format == "coco") coco.emplace(files, service.labels());

  size_t failed = 0;
  bool may_hint = options.remote.address.empty() && !options.request.tile;
  detect_files(service, files, sending, [&](size_t index, const Reply& reply) {
    failed += reply.error ? 1 : 0;
    if (reply.error && reply.error->code() == Code::kTooLarge && std::exchange(may_hint, false))
      log_info("with --tile 640, a JPEG, a PNG or a TIFF of any size is read a strip at a time");
    if (reply.error && (coco || labels)) {
      return log_error(cat(quote(files[index]), ": ", reply.error->what()));
    }
    if (coco) return coco->add(index, reply);
    if (labels) return labels->write(begin + index, reply);
    print(reply_json(files[index], reply) + '\n');
  });
  if (coco) coco->end();
  return failed;
}

Videos::Options video_options(const DetectOptions& options) {
  Videos::Options videos;
  videos.detecting.request = options.request;
  videos.detecting.reading.every = options.every;
  videos.detecting.reading.max_frame_pixels = options.pipeline.max_image_pixels;
  videos.detecting.reading.checks_certificate = !options.trust_any_stream;
  videos.mot = options.format == "mot";
  videos.draw = options.draw;
  return videos;
}

int detect(const DetectOptions& options) {
  check_flags(options);
  check_format_flags(options);
  check_video_flags(options, std::ranges::count_if(options.sources, is_video));
  Inputs inputs(options);
  Videos videos(video_options(options), inputs.videos);
  const std::unique_ptr<ImageService> service =
      options.remote.address.empty()
          ? local_service(load_detector(resolve_model(options.model), options.loading),
                          options.loading.threads, options.pipeline)
          : remote_service(options.remote);
  std::optional<LabelWriter> labels;
  if (options.writes_labels()) {
    inputs.images = labels.emplace(label_options(options), inputs.images, *service).images();
  }
  std::optional<Pictures> pictures;
  if (!options.draw.empty()) pictures.emplace(options.draw, inputs.images, service->decoding());

  size_t images_done = 0;
  size_t images_failed = 0;
  const auto detect_images_up_to = [&](size_t end) {
    const size_t begin = std::exchange(images_done, end);
    images_failed += detect_images(*service, options, pictures, labels, inputs.images, begin, end);
  };
  bool video_failed = false;
  for (size_t i = 0; i < inputs.videos.size(); ++i) {
    detect_images_up_to(inputs.images_before[i]);
    const Videos::Outcome outcome = videos.detect(*service, inputs.videos[i]);
    video_failed |= outcome == Videos::Outcome::kFailed;
    // That is how a live source is meant to end, so it is a fault only if it leaves work undone.
    const bool is_last = i + 1 == inputs.videos.size() && images_done == inputs.images.size();
    if (outcome == Videos::Outcome::kInterrupted && !(is_last && is_live(inputs.videos[i]))) {
      return kExitInterrupted;
    }
  }
  detect_images_up_to(inputs.images.size());
  if (labels) {
    labels->finish();
    images_failed += labels->refused();
    images_done += labels->refused();
  }
  if (images_failed > 0) log_error(cat(images_failed, " of ", images_done, " images failed"));
  return images_failed > 0 || video_failed ? kExitFailure : 0;
}

FlagGroup main_flags(DetectOptions& options) {
  std::vector<Flag> flags = {
      required(list_flag("IMAGE", "", options.sources,
                         "Image files, folders to search for them, videos and streams' URLs")),
      text_flag("--model", "MODEL", options.model, "Load this model and run it here"),
      text_flag("--server", "HOST:PORT", options.remote.address,
                "Or send the images to this server's gRPC port"),
      text_flag("--name", "NAME", options.remote.model,
                "Which of the server's models, if it has several")};
  for (const RequestOption& option : request_options()) {
    if (option.flag_help != nullptr) flags.push_back(option_flag(option, options.request));
  }
  flags.push_back(integer_flag("--every", options.every, 1, int64_t{1} << 30U,
                               "Detect in one of every N frames of a video"));
  flags.push_back(trust_any_stream_flag(options.trust_any_stream));
  flags.push_back(text_flag("--draw", "DIR", options.draw,
                            "Write pictures and videos of what was found to this folder"));
  flags.push_back(text_flag("--format", "FORMAT", options.format,
                            "jsonl, coco or mot to print, or yolo or voc to write label files"));
  flags.push_back(text_flag("--output", "DIR", options.output, "The folder for those label files"));
  flags.push_back(switch_flag("--relabel", options.relabel,
                              "Replace label files that Boxcar wrote and nobody has changed"));
  return {"Options", std::move(flags)};
}

FlagGroup connection_flags(RemoteOptions& options) {
  return {"With --server",
          {switch_flag("--tls", options.tls, "Use TLS, and trust the system's certificates"),
           text_flag("--tls-ca", "FILE", options.tls_ca, "Use TLS, and trust these"),
           text_flag("--tls-cert", "FILE", options.tls_cert,
                     "This client's certificate, for mutual TLS"),
           text_flag("--tls-key", "FILE", options.tls_key, "Its private key"),
           text_flag("--api-key-file", "FILE", options.api_key_file,
                     "A file that starts with the API key [$BOXCAR_API_KEY]")}};
}

}  // namespace

Command detect_command() {
  const auto options = std::make_shared<DetectOptions>();
  return {.name = "detect",
          .summary = "Find objects in images and videos, here or on a server",
          .details = cat(kModelHelp, kDetails),
          .groups = {main_flags(*options), connection_flags(options->remote),
                     model_flags(options->loading), limit_flags(options->pipeline)},
          .run = [options] { return detect(*options); }};
}

}  // namespace boxcar
