#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"
#include "engine/models/families/rf_detr/rf_detr.h"
#include "engine/models/settings/transformers_config.h"

namespace boxcar::rf_detr {
namespace {

/// For a key that changes the result, and that no stock model changes.
void require_stock(const Datum& config, std::string_view key, const Datum& stock) {
  const Datum* value = find_set(config, key);
  if (value == nullptr) return;
  if (stock.is_number() ? value->is_number() && value->as_number() == stock.as_number()
                        : value->to_string() == stock.to_string()) {
    return;
  }
  fail(Code::kUnsupported, key, " is ", quote(value->to_string()),
       ", and Boxcar builds RF-DETR with ", stock.to_string(),
       " only; export the model to ONNX (docs/onnx.md)");
}

Datum value_or(const Datum& config, std::string_view key, const Datum& otherwise) {
  const Datum* value = find_set(config, key);
  return value != nullptr ? *value : otherwise;
}

/// A backbone names its outputs by their numbers, or as "stem" and "stageN", or else has its last.
Datum stages_of(const Datum& backbone) {
  const int64_t layers = value_or(backbone, "num_hidden_layers", Datum::number(12)).as_int(1, 1024);
  std::vector<double> stages;
  if (const Datum* indices = find_set(backbone, "out_indices")) {
    stages.reserve(indices->as_list().size());
    for (const Datum& index : indices->as_list()) {
      stages.push_back(static_cast<double>(index.as_int(0, layers)));
    }
  } else if (const Datum* names = find_set(backbone, "out_features")) {
    stages.reserve(names->as_list().size());
    for (const Datum& item : names->as_list()) {
      const std::string& name = item.as_string();
      int stage = 0;
      if (name.starts_with("stage")) std::from_chars(&name[5], name.data() + name.size(), stage);
      require(name == (stage == 0 ? "stem" : cat("stage", stage)), "out_features has ", quote(name),
              ", which is no stage");
      stages.push_back(stage);
    }
  } else {
    stages.push_back(static_cast<double>(layers));
  }
  return Datum::numbers(stages);
}

/// transformers saves the layers that have windows, and reads them back as they are.
void require_usual_windows(const Datum& backbone, const Datum& stages) {
  const Datum* windowed = find_set(backbone, "window_block_indexes");
  if (windowed == nullptr || stages.as_list().empty()) return;
  const auto count = [](const Datum& list, int64_t layer) {
    return std::ranges::count(list.as_list(), static_cast<double>(layer),
                              [](const Datum& item) { return item.as_number(); });
  };
  for (int64_t layer = 0; layer < stages.as_list().back().as_int(0, 1024); ++layer) {
    if ((count(*windowed, layer) > 0) != (count(stages, layer) > 0)) continue;
    fail(Code::kUnsupported, "window_block_indexes is ", quote(windowed->to_string()),
         ", and Boxcar gives windows to just the layers that out_indices leaves out; export the "
         "model to ONNX (docs/onnx.md)");
  }
}

void read_backbone(const Datum& backbone, Checkpoint& checkpoint) {
  require_stock(backbone, "model_type", Datum::string("rf_detr_dinov2"));
  require_stock(backbone, "hidden_act", Datum::string("gelu"));
  require_stock(backbone, "layer_norm_eps", Datum::number(1e-6));
  require_stock(backbone, "use_swiglu_ffn", Datum::boolean(false));
  for (const char* key : {"qkv_bias", "apply_layernorm", "reshape_hidden_states"}) {
    require_stock(backbone, key, Datum::boolean(true));
  }
  copy_setting(backbone, "num_attention_heads", Datum::number(12), checkpoint);
  copy_setting(backbone, "num_windows", Datum::number(4), checkpoint);
  Datum stages = stages_of(backbone);
  require_usual_windows(backbone, stages);
  checkpoint.settings.set("out_feature_indexes", std::move(stages), Source::kFound);
}

}  // namespace

void read_config(const Datum& config, Checkpoint& checkpoint) {
  const auto set = [&](std::string_view key, Datum value) {
    checkpoint.settings.set(key, std::move(value), Source::kFound);
  };
  require_stock(config, "activation_function", Datum::string("silu"));
  require_stock(config, "decoder_activation_function", Datum::string("relu"));
  require_stock(config, "attention_bias", Datum::boolean(true));
  require_stock(config, "num_feature_levels", Datum::number(1));

  read_config_labels(config, checkpoint);
  set("implementation", Datum::string("transformers"));
  set("sa_nheads", value_or(config, "decoder_self_attention_heads", Datum::number(8)));
  set("ca_nheads", value_or(config, "decoder_cross_attention_heads", Datum::number(16)));
  set("dec_layers", value_or(config, "decoder_layers", Datum::number(3)));
  copy_setting(config, "num_queries", Datum::number(300), checkpoint);
  copy_setting(config, "layer_norm_eps", Datum::number(1e-5), checkpoint);

  const Datum stock = Datum::map({"num_attention_heads", "out_indices"},
                                 {Datum::number(6), Datum::numbers({2, 5, 8, 11})});
  with_context("backbone_config",
               [&] { read_backbone(value_or(config, "backbone_config", stock), checkpoint); });
}

}  // namespace boxcar::rf_detr
