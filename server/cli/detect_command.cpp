#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "engine/evaluation/category_match.h"
#include "server/base/log.h"
#include "server/cli/commands.h"
#include "server/cli/json_reports.h"
#include "server/cli/pictures.h"
#include "server/cli/remote_service.h"
#include "server/cli/shared_flags.h"
#include "server/files/detect_files.h"
#include "server/files/files.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Prints one JSON line for each image, in the order given. An image that fails gets a line with
"error", the others go on, and the exit status is 1.

Examples:
  boxcar detect --model hf:facebook/detr-resnet-50 photo.jpg
  boxcar detect --model checkpoint.pth photos/ --threshold 0.5 --draw pictures/
  boxcar detect --server localhost:8001 photos/ --format coco > results.json)";

struct DetectOptions {
  std::vector<std::string> images;
  std::string model;
  RemoteOptions remote;
  RequestOptions request;
  std::string draw;
  std::string format = "jsonl";
  ModelOptions loading;
  PipelineOptions pipeline;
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
  const PipelineOptions limits;
  if (!options.remote.address.empty() &&
      (!given.overrides.empty() || given.strict || given.threads != usual.threads ||
       given.device != usual.device || given.precision != usual.precision ||
       options.pipeline.max_image_pixels != limits.max_image_pixels ||
       options.pipeline.max_memory != limits.max_memory)) {
    throw UsageError("with --server the model runs there, so give its flags to 'boxcar serve'");
  }
  if (options.format != "jsonl" && options.format != "coco") {
    throw UsageError("--format: expected jsonl or coco, got " + quote(options.format));
  }
}

/// COCO's files are named by their ids. Others are numbered from 1, in order.
std::vector<int64_t> coco_image_ids(const std::vector<std::string>& files) {
  std::vector<int64_t> ids;
  for (const std::filesystem::path file : files) {
    const std::string stem = file.stem();
    const char* digits = stem.data() + (stem.find_last_not_of("0123456789") + 1);
    int64_t id = 0;
    if (std::from_chars(digits, stem.data() + stem.size(), id).ec == std::errc()) ids.push_back(id);
  }
  if (std::set(ids.begin(), ids.end()).size() < files.size()) {
    ids.resize(files.size());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int64_t>(i) + 1;
  }
  return ids;
}

/// Prints COCO's results format, one list for all images, as the replies come.
class CocoPrinter {
 public:
  CocoPrinter(const std::vector<std::string>& files, const std::vector<std::string>& labels)
      : files_(files), ids_(coco_image_ids(files)), categories_(coco_category_ids(labels)) {}

  void add(size_t index, const Reply& reply) {
    if (reply.error) return log_error(cat(quote(files_[index]), ": ", reply.error->what()));
    std::string text;
    const Detections& found = reply.detections;
    for (size_t i = 0; i < found.size(); ++i) {
      const auto label = static_cast<size_t>(found.label_ids[i]);
      const size_t category = label < categories_.size() ? categories_[label] : label;
      text += std::exchange(begun_, true) ? ",\n" : "[\n";
      text += coco_result_json(ids_[index], files_[index], category, reply, i);
    }
    print(text);
  }

  void end() const { print(begun_ ? "\n]\n" : "[]\n"); }

 private:
  const std::vector<std::string>& files_;
  std::vector<int64_t> ids_;
  std::vector<size_t> categories_;
  bool begun_ = false;
};

int detect(const DetectOptions& options) {
  check_flags(options);
  const std::vector<std::string> files =
      list_images(options.images, [&](const std::filesystem::path& file) {
        return !options.draw.empty() && Pictures::drew(options.draw, file);
      });
  const std::unique_ptr<ImageService> service =
      options.remote.address.empty()
          ? local_service(load_detector(resolve_model(options.model), options.loading),
                          options.loading.threads, options.pipeline)
          : remote_service(options.remote);

  DetectFilesOptions sending{options.request, options.pipeline.max_image_bytes};
  if (!options.draw.empty()) {
    sending.also =
        std::bind_front(&Pictures::write, Pictures(options.draw, files, service->decoding()));
  }
  std::optional<CocoPrinter> coco;
  if (options.format == "coco") coco.emplace(files, service->labels());

  size_t failed = 0;
  detect_files(*service, files, sending, [&](size_t index, const Reply& reply) {
    failed += reply.error ? 1 : 0;
    if (coco) return coco->add(index, reply);
    print(reply_json(files[index], reply) + '\n');
  });
  if (coco) coco->end();
  if (failed > 0) log_error(cat(failed, " of ", files.size(), " images failed"));
  return failed > 0 ? kExitFailure : 0;
}

FlagGroup main_flags(DetectOptions& options) {
  std::vector<Flag> flags = {
      required(
          list_flag("IMAGE", "", options.images, "Image files, and folders to search for them")),
      text_flag("--model", "MODEL", options.model, "Load this model and run it here"),
      text_flag("--server", "HOST:PORT", options.remote.address,
                "Or send the images to this server's gRPC port"),
      text_flag("--name", "NAME", options.remote.model,
                "Which of the server's models, if it has several")};
  for (const RequestOption& option : request_options()) {
    if (option.flag_help != nullptr) flags.push_back(option_flag(option, options.request));
  }
  flags.push_back(
      text_flag("--draw", "DIR", options.draw, "Write pictures of what was found to this folder"));
  flags.push_back(text_flag("--format", "jsonl|coco", options.format,
                            "A line for each image, or COCO's results format"));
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
          .summary = "Find objects in images, here or on a server",
          .details = cat(kModelHelp, kDetails),
          .groups = {main_flags(*options), connection_flags(options->remote),
                     model_flags(options->loading), limit_flags(options->pipeline)},
          .run = [options] { return detect(*options); }};
}

}  // namespace boxcar
