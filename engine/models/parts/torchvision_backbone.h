#pragma once

#include "engine/models/parts/fpn.h"

// torchvision's BackboneWithFPN, which its detectors keep under "backbone".

namespace boxcar {

struct Pyramid {
  std::string backbone;  ///< Such as "resnet50".
  std::vector<Level> levels;
};

/// Reads `returned_layers` and `replace_stride_with_dilation`. `cure` ends the error for a backbone
/// of another kind.
Pyramid build_torchvision_pyramid(Layers& nn, SettingsReader& settings, ValueId images,
                                  std::string_view cure);

/// Today's name for a weight of the pyramid. Any other name stays as it is.
std::string pyramid_weight_name(std::string name);

/// For a model whose published weights run with a batch-norm epsilon of 0.
void warn_of_assumed_epsilon(const Layers& nn, std::vector<std::string>& warnings);

}  // namespace boxcar
