#include "engine/models/families/rf_detr/rf_detr.h"

#include "engine/models/parts/query_detector.h"
#include "engine/models/parts/vit.h"

namespace boxcar::rf_detr {

Family family() {
  return {
      .name = "RF-DETR",
      .evidence = {"backbone.0.projector"},
      // The package predicts with these, whatever lies beside them. Its best checkpoints have the
      // average here, and a copy under "state_dict".
      .averaged_key = "model",
      .weight_name = vit_weight_name,
      .settings = with_processor_keys({"implementation", "antialias", "num_windows",
                                       "out_feature_indexes", "num_attention_heads", "sa_nheads",
                                       "ca_nheads", "dec_layers", "num_queries", "layer_norm_eps"}),
      .build = build,
      .read_beside_weights = read_training_record,
      .model_types = {"rf_detr"},
      .processors = {Processor::kRfDetr},
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::rf_detr
