#include "engine/models/families/conditional_detr/conditional_detr.h"

#include <utility>

#include "engine/models/parts/detr_trunk.h"
#include "engine/models/settings/detr_config.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::conditional_detr {
namespace {

std::string weight_name(std::string name) {
  // transformers 4 has a decoder layer's projections beside its attention, as in sa_qpos_proj.
  name = replaced(std::move(name), ".sa_", ".self_attn.");
  name = replaced(std::move(name), ".ca_", ".encoder_attn.");
  for (const char* side : {".q", ".k"}) {
    for (const char* kind : {"content_", "pos_"})
      name = replaced(std::move(name), cat(side, kind), cat(side, '_', kind));
  }
  return detr_weight_name(std::move(name));
}

void read_config(const Datum& config, Checkpoint& checkpoint) {
  read_detr_config(config, DetrMaps::kLast, checkpoint);
  copy_setting(config, "auxiliary_loss", Datum::boolean(false), checkpoint);
}

}  // namespace

Family family() {
  return {
      .name = "transformers' Conditional DETR",
      .evidence = {"model.decoder.query_scale"},
      .counter_evidence = {"model.query_refpoint_embeddings"},  // DAB-DETR's.
      .weight_name = weight_name,
      .settings = with_detr_keys({"auxiliary_loss"}),
      .build = build,
      .model_types = {"conditional_detr"},
      .processors = {Processor::kConditionalDetr, Processor::kDeformableDetr},
      .read_transformers_config = read_config,
  };
}

}  // namespace boxcar::conditional_detr
