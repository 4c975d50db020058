#include "server/loading/torch_cache.h"

#include "engine/base/error.h"
#include "engine/formats/digest.h"
#include "server/loading/cache_files.h"
#include "server/loading/download.h"
#include "server/loading/environment.h"

namespace boxcar {

const PublishedWeights& published_weights_for(const std::string& builder) {
  std::vector<std::string> builders;
  for (const PublishedWeights* weights : published_weights()) {
    if (weights->builder == builder) return *weights;
    builders.emplace_back(weights->builder);
  }
  fail(Code::kNotFound, "torchvision: takes ", join(builders), ", not ", quote(builder),
       "; did you mean '", nearest(builder, builders), "'?");
}

std::filesystem::path fetch_published(const PublishedWeights& weights,
                                      const DownloadObserver& observer) {
  std::filesystem::path home = path_variable({"TORCH_HOME"});
  if (home.empty()) home = user_cache_folder() / "torch";
  const std::string file(weights.file);
  std::filesystem::path path = home / "hub" / "checkpoints" / file;
  if (file_exists(path)) return path;

  const std::string base =
      url_variable("BOXCAR_TORCHVISION_MIRROR", "https://download.pytorch.org/models");
  HttpClient http;
  download({.name = file,
            .url = base + '/' + file,
            .timeout_seconds = 30,
            .destination = path,
            .lock = path.parent_path() / ('.' + file + ".lock"),
            .has_right_checksum =
                [&](const InputFile& bytes) {
                  return sha256(bytes).starts_with(weights.sha256_prefix());
                }},
           http, observer);
  return path;
}

}  // namespace boxcar
