#pragma once

#include <array>
#include <string>

#include "engine/models/parts/layers.h"

namespace boxcar {

enum class ResNetNames {
  kTorchvision,  ///< layer1.0.conv1, layer1.0.bn1; timm's too.
  kDetectron2,   ///< res2.0.conv1, res2.0.conv1.norm.
};

/// What a ResNet's weights do not say.
struct ResNetOptions {
  /// For layer2 to layer4: dilate instead of taking a stride.
  std::array<bool, 3> dilated = {};
  bool stride_in_layer1 = false;
  /// A bottleneck takes its stride in the first 1x1, as in the paper, and not in the 3x3.
  bool stride_in_1x1 = false;
  ResNetNames names = ResNetNames::kTorchvision;
};

/// A ResNet, Wide ResNet or ResNeXt of any depth, under `prefix`. Its stages are layer1 and those
/// after it that the weights have.
Backbone build_resnet(Layers& nn, const std::string& prefix, ValueId images,
                      const ResNetOptions& options);

}  // namespace boxcar
