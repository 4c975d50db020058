#pragma once

#include <filesystem>
#include <string>

#include "engine/models/checkpoint/published_weights.h"
#include "server/loading/download_observer.h"

namespace boxcar {

/// Fails, and lists the builders, unless torchvision publishes weights that Boxcar runs for it.
const PublishedWeights& published_weights_for(const std::string& builder);

/// The file in torch's own cache, which it is downloaded to unless it is there.
std::filesystem::path fetch_published(const PublishedWeights& weights,
                                      const DownloadObserver& observer);

}  // namespace boxcar
