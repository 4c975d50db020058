#pragma once

#include <span>
#include <string_view>

#include "engine/formats/input_file.h"
#include "engine/models/settings.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

/// One of the COCO checkpoints that torchvision publishes.
struct PublishedWeights {
  std::string_view builder;
  std::string_view file;
  std::string_view sha256_prefix;
  double batch_norm_eps;

  /// Records what the file itself does not say, as found.
  void describe(Settings& settings) const;
};

std::span<const PublishedWeights> published_weights();

/// Which of them `file` is, or null. Only a file whose `weights` have a Faster R-CNN's head with
/// COCO's class count is hashed.
const PublishedWeights* identify_published(const InputFile& file, const NamedTensors& weights);

}  // namespace boxcar
