#include "engine/models/families/yolos/yolos.h"

#include <utility>

#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/vit.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::yolos {
namespace {

std::string weight_name(std::string name) {
  return vit_weight_name(replaced(std::move(name), "encoder.interpolation.", "encoder."));
}

void read_config(const Datum& config, Checkpoint& checkpoint) {
  read_config_labels(config, checkpoint);
  copy_setting(config, "num_hidden_layers", Datum::number(12), checkpoint);
  copy_setting(config, "num_attention_heads", Datum::number(12), checkpoint);
  copy_setting(config, "image_size", Datum::numbers({512, 864}), checkpoint);
  copy_setting(config, "hidden_act", Datum::string("gelu"), checkpoint);
  copy_setting(config, "layer_norm_eps", Datum::number(1e-12), checkpoint);
  copy_setting(config, "qkv_bias", Datum::boolean(true), checkpoint);
  copy_setting(config, "use_mid_position_embeddings", Datum::boolean(true), checkpoint);
}

}  // namespace

Family family() {
  return {
      .name = "transformers' YOLOS",
      .evidence = {"class_labels_classifier.layers"},
      .weight_name = weight_name,
      .settings = with_processor_keys({"num_hidden_layers", "num_attention_heads", "image_size",
                                       "hidden_act", "layer_norm_eps", "qkv_bias",
                                       "use_mid_position_embeddings"}),
      .build = build,
      .model_types = {"yolos"},
      .processors = {Processor::kYolos},
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::yolos
