#include "engine/models/parts/torchvision_backbone.h"

#include <algorithm>
#include <array>

#include "engine/models/parts/mobilenet_v3.h"
#include "engine/models/parts/resnet.h"

namespace boxcar {
namespace {

ResNetOptions read_resnet_options(SettingsReader& settings) {
  ResNetOptions options;
  const Datum none = Datum::list(std::vector(3, Datum::boolean(false)));
  settings.read("replace_stride_with_dilation", none, [&](const Datum& value) {
    require(value.as_list().size() == 3, "expected three of true or false");
    for (size_t i = 0; i < 3; ++i) options.dilated[i] = value.as_list()[i].as_bool();
  });
  return options;
}

/// The stages that feed the pyramid: those of `returned_layers`, or else the ones whose channels
/// its weights take. `first_number` is what that setting calls the first stage.
std::vector<FeatureMap> read_pyramid_inputs(SettingsReader& settings, const Layers& nn,
                                            const Backbone& backbone, int first_number) {
  const std::string blocks = "backbone.fpn.inner_blocks";
  const std::vector<FeatureMap>& stages = backbone.stages;
  std::vector<double> found;
  for (int i = 0; i < std::max(nn.weights.count(blocks), 1); ++i) {
    const std::string name = cat(blocks, '.', i, ".0.weight");
    const int64_t channels = nn.weights.shape(name, 4)[1];
    const auto stage = std::find_if(stages.begin(), stages.end(), [&](const FeatureMap& map) {
      return nn.graph.shape(map.value)[1] == channels;
    });
    require(stage != stages.end(), name, " takes ", channels, " channels, which no stage of the ",
            backbone.name, " has; some of the backbone's weights may be missing");
    found.push_back(static_cast<double>(stage - stages.begin() + first_number));
  }
  settings.record("returned_layers", Datum::numbers(found), Source::kFound);

  return settings.read("returned_layers", Datum::numbers(found), [&](const Datum& value) {
    std::vector<FeatureMap> inputs;
    for (const Datum& number : value.as_list()) {
      const int64_t last = first_number + std::ssize(stages) - 1;
      inputs.push_back(stages[number.as_int(first_number, last) - first_number]);
    }
    require(inputs.size() == found.size(), "the pyramid's weights take ", found.size(),
            " layers, not ", inputs.size());
    return inputs;
  });
}

/// For a stem of one channel. The weights sum to 1, so a grey image stays as it is.
ValueId as_grey(Layers& nn, SettingsReader& settings, ValueId images) {
  for (const char* key : {"image_mean", "image_std"}) {
    const auto is_single = [](const Datum& value) {
      return !value.is_list() || value.as_list().size() == 1;
    };
    require(settings.optional(key, is_single).value_or(false),
            "the model takes one channel, so ImageNet's three do not fit it; set image_mean and "
            "image_std to the one number that each had in training");
  }
  const Tensor luma(f32({1, 3, 1, 1}));
  std::ranges::copy(std::array{0.299F, 0.587F, 0.114F}, luma.as<float>());
  return nn.graph.node("grey", Conv{},
                       {images, nn.graph.constant("grey.weight", luma),
                        nn.graph.constant("grey.bias", Tensor::zeros({1}))});
}

}  // namespace

Pyramid build_torchvision_pyramid(Layers& nn, SettingsReader& settings, ValueId images,
                                  std::string_view cure) {
  const std::string body = "backbone.body.";
  const bool resnet =
      nn.weights.has_prefix(body + "layer1.0.conv1.") || nn.weights.has(body + "conv1.weight");
  if (!(resnet || nn.weights.has_prefix(body + "1.block.")) ||
      !nn.weights.has_prefix("backbone.fpn.")) {
    fail(Code::kUnsupported,
         "this model's backbone is not supported as weights alone; those that are have a feature "
         "pyramid on torchvision's ResNet, ResNeXt or mobilenet_v3_large. For any other, ",
         cure);
  }
  const std::string stem = body + (resnet ? "conv1.weight" : "0.0.weight");
  const int64_t channels = nn.weights.shape(stem, 4)[1];
  if (channels != 1 && channels != 3) {
    fail(Code::kUnsupported, stem, " takes ", channels,
         " channels, and Boxcar reads colour or grey images only");
  }
  if (channels == 1) images = as_grey(nn, settings, images);
  const Backbone backbone = resnet ? build_resnet(nn, body, images, read_resnet_options(settings))
                                   : build_mobilenet_v3(nn, body, images);
  return {backbone.name, build_fpn(nn, "backbone.fpn.",
                                   read_pyramid_inputs(settings, nn, backbone, resnet ? 1 : 0))};
}

// Before torchvision 0.13, these convolutions stood alone and not in a sequence.
std::string pyramid_weight_name(std::string name) {
  const bool in_block = name.starts_with("backbone.fpn.inner_blocks.") ||
                        name.starts_with("backbone.fpn.layer_blocks.");
  if (in_block && std::ranges::count(name, '.') == 4) name.insert(name.rfind('.'), ".0");
  return name;
}

void warn_of_assumed_epsilon(const Layers& nn, std::vector<std::string>& warnings) {
  if (nn.knows_epsilon) return;
  warnings.emplace_back(
      "a state dict does not hold batch norm's epsilon, and 1e-5 was assumed; for a model that "
      "was built with torchvision's COCO weights (weights=\"DEFAULT\"), use "
      "--set batch_norm_eps=0");
}

}  // namespace boxcar
