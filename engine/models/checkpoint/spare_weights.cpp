#include "engine/models/checkpoint/spare_weights.h"

#include <algorithm>
#include <initializer_list>

#include "engine/base/error.h"

namespace boxcar {
namespace {

bool contains_any(const std::string& text, std::initializer_list<std::string_view> pieces) {
  return std::ranges::any_of(
      pieces, [&](std::string_view piece) { return text.find(piece) != std::string::npos; });
}

}  // namespace

bool is_training_state(std::string_view name) {
  const std::string dotted = cat('.', name, '.');
  const bool judges = contains_any(
      dotted, {".criterion.", "_criterion.", ".loss.", ".losses.", ".loss_", "_loss.", ".matcher.",
               ".metric.", ".metrics.", "_metric.", "_metrics.", ".fed_loss_cls_weights."});
  const bool optimises = contains_any(dotted, {".optimizer.", ".scheduler.", ".grad_scaler."});
  // Those of moving averages, and of thop's profiler.
  const bool counts =
      contains_any(dotted, {".n_averaged.", ".num_updates.", ".global_step.", ".ema.step.",
                            ".ema.initted.", ".ema.decay.", ".total_ops.", ".total_params."});
  return judges || optimises || counts;
}

void drop_ignored_weights(NamedTensors& tensors, const Settings& settings) {
  const Datum* value = settings.find("ignore_weights");
  if (value == nullptr || value->is_null()) return;
  with_context("ignore_weights", [&] {
    for (const Datum& item : value->is_list() ? value->as_list() : std::vector{*value}) {
      const std::string& module = item.as_string();
      const size_t dropped = std::erase_if(tensors, [&](const auto& entry) {
        return entry.first == module || entry.first.starts_with(module + ".");
      });
      require(dropped > 0, "the file has no weight or module ", quote(module));
    }
  });
}

void refuse_adapters(const Weights& weights) {
  for (const std::string& name : weights.names()) {
    if (contains_any("." + name, {".lora_", ".lokr_", ".hada_", ".ia3_", ".oft_", ".vera_",
                                  ".base_layer.", ".modules_to_save."})) {
      fail(Code::kUnsupported, "the weights have a LoRA or other adapter that is not merged, as ",
           quote(name), " shows; ", kMergeAdapter);
    }
  }
}

void refuse_unused(const Weights& weights) {
  const std::vector<std::string> names = weights.names();
  const std::vector<std::string> in_file = weights.unused();
  std::vector<std::string> unused;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_training_state(names[i])) unused.push_back(in_file[i]);
  }
  if (unused.empty()) return;
  fail(Code::kUnsupported, "the stock model has no place for ", join_some(unused),
       ", so Boxcar's boxes could differ from yours. For a changed backbone call "
       "boxcar.save(model, folder) in Python, and export any other changed model to ONNX. If these "
       "take no part in finding boxes, list their modules in the setting ignore_weights");
}

}  // namespace boxcar
