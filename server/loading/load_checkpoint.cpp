#include "server/loading/load_checkpoint.h"

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"
#include "engine/models/checkpoint/read_model.h"
#include "engine/models/checkpoint/weights_file.h"
#include "server/loading/confined_folder.h"
#include "server/loading/hub_folder.h"
#include "server/loading/torch_cache.h"

namespace boxcar {
namespace {

Checkpoint read_hub_folder(HubFolder& folder, const GivenSettings& overrides) {
  try {
    return read_model_folder(folder, overrides);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    const std::optional<std::filesystem::path> damaged = folder.damaged_file();
    if (!damaged) throw;
    fail(error.code(), "the cached ", quote_path(*damaged),
         " is damaged; delete it, and the next run downloads it again");
  }
}

Checkpoint read_from_torch_cache(const std::filesystem::path& path) {
  try {
    return read_weights_file(path);
  } catch (const Error& error) {
    fail(error.code(), error.what(), " (delete this cached copy, and the next run downloads it)");
  }
}

Checkpoint load_from_hub(const ModelSource& source, const GivenSettings& overrides,
                         const DownloadObserver& observer) {
  HubEnvironment environment = HubEnvironment::current();
  HubFolder hub(source, environment, observer);
  try {
    Checkpoint checkpoint = read_hub_folder(hub, overrides);
    hub.keep();
    return checkpoint;
  } catch (const Error& error) {
    if (error.code() != Code::kUnavailable || !hub.has_cached_copy()) throw;
    environment.offline = true;
    HubFolder cached(source, environment, observer);
    try {
      Checkpoint checkpoint = read_hub_folder(cached, overrides);
      checkpoint.warnings.push_back(cat("using the cached copy: ", error.what()));
      return checkpoint;
    } catch (const Error& second) {
      fail(error.code(), error.what(), " (nor does the cached copy load: ", second.what(), ')');
    }
  }
}

Checkpoint load_from_torchvision(const std::string& builder, const GivenSettings& overrides,
                                 const DownloadObserver& observer) {
  require(overrides.weights.empty(),
          "--set weights chooses among a folder's files; name your own file as the MODEL instead");
  const PublishedWeights& published = published_weights_for(builder);
  const std::filesystem::path path = fetch_published(published, observer);
  Checkpoint checkpoint = read_from_torch_cache(path);
  // torch, too, takes whatever lies in its cache under that name.
  const Datum* identified = checkpoint.settings.find("architecture");
  if (identified == nullptr || identified->as_string() != builder) {
    checkpoint.warnings.push_back(quote_path(path) +
                                  " is not the file that torchvision publishes; delete it to have "
                                  "that one downloaded");
  }
  published.describe(checkpoint.settings);
  merge(overrides.settings, checkpoint.settings);
  return checkpoint;
}

}  // namespace

Checkpoint load_checkpoint(const ModelSource& source, const LoadOptions& options) {
  const GivenSettings overrides = parse_overrides(options.overrides);
  const ThreadScope threads(options.threads);
  if (!source.repository.empty()) {
    ConfinedFolder folder(source.location, source.repository);
    return read_model_folder(folder, overrides);
  }
  if (source.kind == ModelSource::Kind::kPath) {
    std::error_code error;
    return std::filesystem::is_directory(source.location, error)
               ? read_local_folder(source.location, overrides)
               : read_model_file(source.location, overrides);
  }
  return with_context(to_string(source), [&] {
    return source.kind == ModelSource::Kind::kHub
               ? load_from_hub(source, overrides, options.downloads)
               : load_from_torchvision(source.location, overrides, options.downloads);
  });
}

}  // namespace boxcar
