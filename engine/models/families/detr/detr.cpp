#include "engine/models/families/detr/detr.h"

#include "engine/models/parts/detr_trunk.h"
#include "engine/models/settings/detr_config.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::detr {

void read_config(const Datum& config, Checkpoint& checkpoint) {
  read_detr_config(config, DetrMaps::kLast, checkpoint);
  copy_setting(config, "auxiliary_loss", Datum::boolean(false), checkpoint);
  const bool is_table_transformer = model_type_of(config, "detr") == "table-transformer";
  checkpoint.settings.set("pre_norm", Datum::boolean(is_table_transformer), Source::kFound);
}

Family family() {
  return {
      .name = "transformers' DETR",
      .evidence = {"class_labels_classifier", "model.query_position_embeddings"},
      .counter_evidence = {"model.decoder.ref_point_head", "vit.embeddings",
                           "model.encoder.layers.0.self_attn.sampling_offsets"},
      .weight_name = detr_weight_name,
      .settings = with_detr_keys({"auxiliary_loss", "pre_norm"}),
      .build = build,
      .pickled_modules = {"class_labels_classifier"},
      .read_pickled = read_pickled,
      .model_types = {"detr", "table-transformer"},
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::detr
