#include "engine/models/families/detr/detr.h"

#include <utility>

#include "engine/models/parts/weights.h"

namespace boxcar::detr {
namespace {

std::string weight_name(std::string name) {
  // transformers 4, which is also what the hub has.
  name = replaced(std::move(name), "backbone.conv_encoder.", "backbone.");
  name = replaced(std::move(name), "backbone.position_embedding.", "position_embedding.");
  name = replaced(std::move(name), ".out_proj.", ".o_proj.");
  if (name.find(".mlp.") == std::string::npos) name = replaced(std::move(name), ".fc", ".mlp.fc");

  // transformers' own ResNet, which counts from 0 where timm's counts from 1.
  name = replaced(std::move(name), "embedder.embedder.convolution", "conv1");
  name = replaced(std::move(name), "embedder.embedder.normalization", "bn1");
  if (name.find("encoder.stages.") == std::string::npos) return name;
  name = replaced(std::move(name), "shortcut.convolution", "downsample.0");
  name = replaced(std::move(name), "shortcut.normalization", "downsample.1");
  for (int i = 0; i < 4; ++i) {
    name = replaced(std::move(name), cat("encoder.stages.", i, ".layers"), cat("layer", i + 1));
    name = replaced(std::move(name), cat(".layer.", i, ".convolution"), cat(".conv", i + 1));
    name = replaced(std::move(name), cat(".layer.", i, ".normalization"), cat(".bn", i + 1));
  }
  return name;
}

}  // namespace

Family family() {
  return {
      .name = "transformers' DETR",
      .evidence = {"class_labels_classifier", "model.query_position_embeddings"},
      .weight_name = weight_name,
      .settings = {"encoder_attention_heads", "decoder_attention_heads", "activation_function",
                   "auxiliary_loss", "dilation", "downsample_in_first_stage",
                   "downsample_in_bottleneck", "do_resize", "fit_size", "pad_size", "interpolation",
                   "rescale_factor"},
      .build = build,
      .pickled_modules = {"class_labels_classifier"},
      .read_pickled = read_pickled,
      .model_type = "detr",
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::detr
