#include "engine/models/parts/pickled/torchvision_reader.h"

#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/pytorch/modules.h"
#include "engine/formats/pytorch/pickled_datum.h"

namespace boxcar {

int64_t either_of_pair(const Pickled& module, std::string_view attribute) {
  const Pickled& pair = module.attribute(attribute);
  if (pair.is_int()) return pair.integer;
  return pair.item(0).integer == pair.item(1).integer ? pair.item(0).integer : 0;
}

void require_stock(bool holds, std::string_view part) {
  if (holds) return;
  fail(Code::kUnsupported, "the pickled model's ", quote(part),
       " differs from torchvision's in a way that Boxcar cannot follow");
}

// The last arguments are what torchvision did before it had the attribute.
void TorchvisionReader::read_transform() {
  const Pickled& transform = submodule(model_, "transform");
  const Pickled& sizes = transform.attribute("min_size");  // Training draws from several.
  copy("min_size", sizes.items.empty() ? sizes : *sizes.items.back());
  copy("max_size", transform.attribute("max_size"));
  copy_or("fixed_size", transform.attribute("fixed_size"), {});
  copy_or("size_divisible", transform.attribute("size_divisible"), Datum::number(32));
  copy("image_mean", transform.attribute("image_mean"));
  copy("image_std", transform.attribute("image_std"));
}

void TorchvisionReader::read_anchors(const Pickled& generator) {
  copy("anchor_sizes", generator.attribute("sizes"));
  copy("aspect_ratios", generator.attribute("aspect_ratios"));
}

void TorchvisionReader::read_backbone() {
  attempt("batch_norm_eps", [&] { read_batch_norm_eps(); });
  if (is_module(submodule(model_, "backbone.body.layer1"))) read_resnet();
}

void TorchvisionReader::read_selection() {
  copy("topk_candidates", model_.attribute("topk_candidates"));
  copy("box_score_thresh", model_.attribute("score_thresh"));
  copy("box_nms_thresh", model_.attribute("nms_thresh"));
  copy("box_detections_per_img", model_.attribute("detections_per_img"));
}

void TorchvisionReader::require_unread_among(const Settings& given) const {
  std::vector<std::string> keys;
  std::vector<std::string> causes;
  for (const auto& [key, cause] : unread_) {
    if (given.find(key) != nullptr) continue;
    keys.push_back(key);
    causes.push_back(cat(key, " (", cause, ')'));
  }
  if (keys.empty()) return;
  fail(Code::kUnsupported, "cannot read the pickled model's ", join(causes, " and "), "; give ",
       join(keys, " and "), " in model.yaml, or as with --set ", keys[0], "=VALUE");
}

void TorchvisionReader::set(std::string_view key, Datum value) {
  checkpoint_.settings.set(key, std::move(value), Source::kFound);
}

void TorchvisionReader::attempt(std::string_view key, const std::function<void()>& read_it) {
  try {
    read_it();
  } catch (const Error& error) {
    unread_.emplace(key, error.what());
  }
}

void TorchvisionReader::copy(std::string_view key, const Pickled& value) {
  attempt(key, [&] {
    require(!value.is_none(), "the attribute is missing");
    Datum datum = to_datum(value, file_);
    require(!datum.is_map(), "it is a ", quote(value.keyed ? "dict" : value.class_path()));
    require(!datum.is_null(), "it is neither a number nor a list");
    set(key, std::move(datum));
  });
}

void TorchvisionReader::copy_or(std::string_view key, const Pickled& value, Datum otherwise) {
  if (value.is_none()) return set(key, std::move(otherwise));
  copy(key, value);
}

void TorchvisionReader::read_batch_norm_eps() {
  std::map<std::string, std::set<double>> by_part;
  WalkBudget budget;
  for (const NamedObject& module : named_modules(model_, budget)) {
    if (module.object->attribute("_buffers")["running_var"].is_none()) continue;
    const Pickled& attribute = module.object->attribute("eps");
    const double eps = attribute.is_none() ? 0 : to_datum(attribute, file_).as_number();
    require_stock(module.name.size() < 200, module.name);
    by_part[""].insert(eps);
    by_part[module.name].insert(eps);
    for (size_t dot = 0; (dot = module.name.find('.', dot + 1)) != std::string::npos;) {
      by_part[module.name.substr(0, dot)].insert(eps);
    }
  }
  if (by_part.empty()) return;
  if (by_part[""].size() == 1) return set("batch_norm_eps", Datum::number(*by_part[""].begin()));

  std::vector<std::string> parts;
  std::vector<Datum> values;
  for (const auto& [part, eps] : by_part) {
    if (eps.size() > 1 || (!parts.empty() && part.starts_with(parts.back() + '.'))) continue;
    parts.push_back(part);
    values.push_back(Datum::number(*eps.begin()));
  }
  set("batch_norm_eps", Datum::map(std::move(parts), std::move(values)));
}

void TorchvisionReader::read_resnet() {
  const Pickled& body = submodule(model_, "backbone.body");
  std::vector<double> returned;
  std::vector<Datum> dilated;
  for (int layer = 1; layer <= 4; ++layer) {
    const std::string name = cat("layer", layer);
    if (!body.attribute("return_layers")[name].is_none()) returned.push_back(layer);
    if (layer == 1) continue;
    const Pickled& first = submodule(body, name + ".0");
    const bool dilates = either_of_pair(submodule(first, "downsample.0"), "stride") == 1;
    dilated.push_back(Datum::boolean(dilates));
  }
  if (!returned.empty()) set("returned_layers", Datum::numbers(returned));
  set("replace_stride_with_dilation", Datum::list(std::move(dilated)));
}

}  // namespace boxcar
