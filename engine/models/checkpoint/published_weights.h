#pragma once

#include <string_view>
#include <vector>

#include "engine/formats/input_file.h"
#include "engine/models/settings/settings.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// One of the COCO checkpoints that torchvision publishes.
struct PublishedWeights {
  /// A tensor of the file. Only a file that has one like it is worth hashing.
  struct Telltale {
    std::string_view name;
    int64_t elements;
  };

  /// Records what the file itself does not say, as found.
  void describe(Settings& settings) const;

  std::string_view builder;  ///< Its `architecture`.
  std::string_view file;     ///< It ends in a hyphen, the start of its SHA-256, and ".pth".
  Telltale telltale;
  double batch_norm_eps = 1e-5;
  bool people_only = false;  ///< With their keypoints.

  std::string_view sha256_prefix() const;
};

/// Those that `torchvision:BUILDER` downloads: the first that a family has for each builder.
std::vector<const PublishedWeights*> published_weights();

/// Which of any family's `file` is, or null.
const PublishedWeights* identify_published(const InputFile& file, const NamedTensors& weights);

}  // namespace boxcar
