#include <algorithm>

#include "engine/base/ascii.h"
#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/formats/text/datum_builder.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/checkpoint/spare_weights.h"
#include "engine/models/families/yolo/cached_anchors.h"
#include "engine/models/families/yolo/module.h"
#include "engine/models/families/yolo/yolo.h"

namespace boxcar::yolo {
namespace {

/// Those that some stock class's forward() reads. The rest only describe how it was made.
constexpr auto kAttributes = std::to_array<std::string_view>({"add",
                                                              "align_corners",
                                                              "alpha",
                                                              "approximate",
                                                              "area",
                                                              "c2s",
                                                              "ceil_mode",
                                                              "count_include_pad",
                                                              "d",
                                                              "dilation",
                                                              "divisor_override",
                                                              "eps",
                                                              "eval_idx",
                                                              "f",
                                                              "groups",
                                                              "head_dim",
                                                              "idx",
                                                              "index",
                                                              "kernel_size",
                                                              "key_dim",
                                                              "kpt_shape",
                                                              "learnt_init_query",
                                                              "mode",
                                                              "n",
                                                              "n_heads",
                                                              "nc",
                                                              "negative_slope",
                                                              "nm",
                                                              "normalize_before",
                                                              "num_groups",
                                                              "num_heads",
                                                              "num_queries",
                                                              "output_padding",
                                                              "output_size",
                                                              "padding",
                                                              "padding_mode",
                                                              "residual",
                                                              "scale",
                                                              "scale_factor",
                                                              "sigmoid",
                                                              "split",
                                                              "stride"});

/// Fusing a block puts another of its own methods in the place of forward().
bool runs_own_method(const Pickled& module) {
  const Pickled& forward = module.attribute("forward");
  const std::string& method = forward.argument(1).text;
  return forward.class_name() == "getattr" && &forward.argument(0) == &module &&
         (method == "forward" || method == "forward_fuse" || method == "fuseforward" ||
          method == "forward_split");
}

void refuse_attached_code(const NamedObject& module) {
  const std::string code = attached_code(*module.object, runs_own_method(*module.object));
  if (code.empty()) return;
  fail(Code::kUnsupported, module.name.empty() ? "the model" : quote(module.name),
       " was changed in a way that is not in the file: ", code,
       "; remove that before saving (after pruning, with prune.remove), or export it to ONNX");
}

/// A class of the user's own may differ in its loss alone, or in what it predicts.
void check_class(const Pickled& model, const Settings& given) {
  if (!stock_name(model.class_path()).empty() || given.find("architecture") != nullptr) return;
  fail(Code::kUnsupported, "the model is a ", quote(model.class_path()),
       ", whose code is not in the file; if it predicts as a stock YOLO does, say so with --set "
       "architecture=yolo_detect (or yolo_segment, yolo_pose, yolo_obb, yolo_classify, "
       "yolo_rt_detr), and otherwise export it to ONNX");
}

Datum input_channels(const Pickled& model, TorchFile& file) {
  for (const char* key : {"channels", "ch"}) {
    if (const Pickled& count = model.attribute("yaml")[key]; count.is_int())
      return to_datum(count, file);
  }
  return Datum::number(3);
}

Datum describe_modules(const Pickled& model, TorchFile& file) {
  WalkBudget budget;
  DatumBuilder all;
  const auto add = [&](std::string_view key, const Datum& value) {
    all.add(Datum::string(std::string(key)));
    all.add(value);
  };
  all.open_list();
  for (const NamedObject& module : named_modules(model, budget)) {
    // The loss may hang on the model beside its layers.
    if (!module.name.empty() && is_training_state(module.name.substr(0, module.name.find('.'))))
      continue;
    refuse_attached_code(module);
    all.open_map();
    add("name", Datum::string(module.name));
    add("class", Datum::string(std::string(module.object->class_path())));
    if (module.name.empty()) add("channels", input_channels(model, file));
    const Pickled& attributes = module.object->attributes();
    const bool is_stock = !stock_name(module.object->class_path()).empty();
    for (size_t i = 0; is_stock && i < attributes.entries(); ++i) {
      const std::string& key = attributes.key(i).text;
      if (std::ranges::find(kAttributes, key) == kAttributes.end()) continue;
      add(key, with_context(quote(module.name + '.' + key),
                            [&] { return to_datum(attributes.value(i), file); }));
    }
    if (stock_name(module.object->class_path()) == "RTDETRDecoder") {
      add("cached_anchors", with_context(quote(module.name), [&] {
            return describe_cached_anchors(*module.object, file);
          }));
    }
    // A layer of any class says what it reads, so that the refusal can be for its class.
    if (!is_stock) add("f", to_datum(module.object->attribute("f"), file));
    all.close();
  }
  all.close();
  return all.result();
}

/// From a list, or a mapping of ids. Null if there are none. A data set may name more classes than
/// the head has, as when it is trained with single_cls.
Datum class_names(const Pickled& model, TorchFile& file) {
  const Datum names = to_datum(model.attribute("names"), file);
  if (names.is_null()) return {};
  const Pickled& layers = submodule(model, "model").attribute("_modules");
  const Pickled& classes = layers.value(layers.entries() - 1).attribute("nc");
  size_t count = names.is_map() ? names.keys().size() : names.as_list().size();
  if (classes.is_int()) count = std::min(count, static_cast<size_t>(classes.integer));
  std::vector<Datum> list;
  list.reserve(count);
  for (size_t id = 0; id < count; ++id) {
    const Datum* name = names.is_map() ? names.find(cat(id)) : &names.as_list()[id];
    require(name != nullptr, "class ", id, " has no name; set `labels`");
    list.push_back(*name);
  }
  return Datum::list(std::move(list));
}

/// As [width, height]. Null if the file does not say.
Datum training_size(TorchFile& file) {
  for (const char* options : {"train_args", "opt"}) {
    const Pickled& given = file.root()[options]["imgsz"];
    const Datum size = given.is_string() ? parse_yaml(given.text) : to_datum(given, file);
    if (size.is_number()) return Datum::list({size, size});
    if (size.is_list() && !size.as_list().empty())
      return Datum::list({size.as_list().back(), size.as_list().front()});
    require(size.is_null(), "the file's imgsz is ", quote(size.to_string()), "; set it yourself");
  }
  return {};
}

/// A classifier carries the steps that it was validated with.
void read_transforms(const Pickled& compose, TorchFile& file, Settings& settings) {
  const auto found = [&](const char* key, Datum value) {
    settings.set(key, std::move(value), Source::kFound);
  };
  for (const Pickled* step : compose.attribute("transforms").items) {
    const std::string_view name = step->class_name();
    const bool is_torchvisions = step->class_path().starts_with("torchvision.");
    if (name == "Normalize") {
      found("image_mean", to_datum(step->attribute("mean"), file));
      found("image_std", to_datum(step->attribute("std"), file));
    } else if (name == "Resize") {
      // An enum is pickled as a call with its value, or as a look-up of its name.
      const Pickled& mode = step->attribute("interpolation");
      const Pickled& text = mode.argument(mode.class_name() == "getattr" ? 1 : 0);
      found("interpolation", Datum::string("pillow-" + lower_case(text.text)));
    } else if (name == "CenterCrop" && !is_torchvisions) {
      found("interpolation", Datum::string("opencv-linear"));
    } else if (name != "CenterCrop" && name != "ToTensor") {
      fail(Code::kUnsupported, "its transforms have a ", quote(step->class_path()),
           ", which the stock ones lack; give the steps as the setting `transforms`");
    }
  }
}

}  // namespace

bool is_pickled_model(const Pickled& module) {
  const Pickled& first = submodule(module, "model.0");
  return is_module(first) && first.attribute("i").is_int() && !first.attribute("f").is_none();
}

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  check_class(model, given);
  if (!file.root()["modelopt"].is_none()) {
    fail(Code::kUnsupported,
         "it was trained with its quantization simulated, which Ultralytics repeats when it "
         "predicts; export it to ONNX, and give Boxcar that file (docs/onnx.md)");
  }
  Settings& settings = checkpoint.settings;
  const auto found = [&](const char* key, const auto& read) {
    if (given.find(key) != nullptr) return;
    Datum value = with_context(key, read);
    if (!value.is_null()) settings.set(key, std::move(value), Source::kFound);
  };
  settings.set("modules", describe_modules(model, file), Source::kFound);
  found("labels", [&] { return class_names(model, file); });
  found("fixed_size", [&] { return training_size(file); });
  found("keypoint_names", [&] {
    // Each class has its own, and a model has one list only where those agree.
    const Datum names = to_datum(model.attribute("kpt_names"), file);
    if (!names.is_map() || names.keys().empty()) return Datum();
    const Datum& first = *names.find(names.keys()[0]);
    const auto agrees = [&](const std::string& id) {
      return names.find(id)->to_string() == first.to_string();
    };
    return std::ranges::all_of(names.keys(), agrees) ? first : Datum();
  });

  if (given.find("transforms") == nullptr)
    read_transforms(model.attribute("transforms"), file, settings);
  if (stock_name(model.class_path()) == "v5.ClassificationModel") {
    settings.set("image_mean", Datum::numbers({0.485, 0.456, 0.406}), Source::kFound);
    settings.set("image_std", Datum::numbers({0.229, 0.224, 0.225}), Source::kFound);
  }
}

}  // namespace boxcar::yolo
