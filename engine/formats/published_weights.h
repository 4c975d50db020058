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
  bool people_only = false;

  /// Records what the file itself does not say, as found.
  void describe(Settings& settings) const;
};

/// The Faster R-CNNs.
std::span<const PublishedWeights> published_weights();

/// Which of them, or of the Mask and Keypoint R-CNNs, `file` is, or null. Only a file whose
/// `weights` have a head with COCO's class count or with keypoints is hashed.
const PublishedWeights* identify_published(const InputFile& file, const NamedTensors& weights);

}  // namespace boxcar
