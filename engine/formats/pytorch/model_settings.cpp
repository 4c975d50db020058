#include "engine/formats/pytorch/model_settings.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_datum.h"
#include "engine/formats/pytorch/stock_layers.h"
#include "engine/formats/transformers/detr_config.h"

namespace boxcar {
namespace {

/// A convolution's stride or dilation, which is a pair; 0 if its halves differ.
int64_t both(const Pickled& module, std::string_view attribute) {
  const Pickled& pair = module.attribute(attribute);
  if (pair.is_int()) return pair.integer;
  return pair.item(0).integer == pair.item(1).integer ? pair.item(0).integer : 0;
}

void require_stock(bool holds, std::string_view part) {
  if (holds) return;
  fail(Code::kUnsupported, "the pickled model's ", quote(part),
       " differs from torchvision's in a way that Boxcar cannot follow");
}

class FasterRcnnReader {
 public:
  FasterRcnnReader(const Pickled& model, TorchFile& file, Checkpoint& checkpoint)
      : model_(model), file_(file), checkpoint_(checkpoint) {
    WalkBudget budget;
    modules_ = named_modules(model, budget);
  }

  // The last arguments are what torchvision did before it had the attribute.
  void read() {
    const Pickled& transform = submodule(model_, "transform");
    const Pickled& sizes = transform.attribute("min_size");  // Training draws from several.
    copy("min_size", sizes.items.empty() ? sizes : *sizes.items.back());
    copy("max_size", transform.attribute("max_size"));
    copy_or("fixed_size", transform.attribute("fixed_size"), {});
    copy_or("size_divisible", transform.attribute("size_divisible"), Datum::number(32));
    copy("image_mean", transform.attribute("image_mean"));
    copy("image_std", transform.attribute("image_std"));

    const Pickled& rpn = submodule(model_, "rpn");
    copy("anchor_sizes", submodule(rpn, "anchor_generator").attribute("sizes"));
    copy("aspect_ratios", submodule(rpn, "anchor_generator").attribute("aspect_ratios"));
    copy("rpn_pre_nms_top_n_test", rpn.attribute("_pre_nms_top_n")["testing"]);
    copy("rpn_post_nms_top_n_test", rpn.attribute("_post_nms_top_n")["testing"]);
    copy("rpn_nms_thresh", rpn.attribute("nms_thresh"));
    copy_or("rpn_score_thresh", rpn.attribute("score_thresh"), Datum::number(0));

    const Pickled& heads = submodule(model_, "roi_heads");
    const Pickled& pool = submodule(heads, "box_roi_pool");
    require_stock(both(pool, "output_size") > 0, "roi_heads.box_roi_pool");
    copy("sampling_ratio", pool.attribute("sampling_ratio"));
    const Pickled& mapper = pool.attribute("map_levels");  // Made on the first image, and kept.
    const bool mapped = !mapper.is_none();
    copy_or("canonical_scale", mapped ? mapper.attribute("s0") : pool.attribute("canonical_scale"),
            Datum::number(224));
    copy_or("canonical_level",
            mapped ? mapper.attribute("lvl0") : pool.attribute("canonical_level"),
            Datum::number(4));
    copy("bbox_reg_weights", heads.attribute("box_coder").attribute("weights"));
    copy("box_score_thresh", heads.attribute("score_thresh"));
    copy("box_nms_thresh", heads.attribute("nms_thresh"));
    copy("box_detections_per_img", heads.attribute("detections_per_img"));

    read_pooled_levels(pool.attribute("featmap_names"));
    attempt("batch_norm_eps", [&] { read_batch_norm_eps(); });
    if (is_module(submodule(model_, "backbone.body.layer1"))) read_resnet();
  }

  /// A default in place of an attribute that could not be read would give other boxes.
  void require_unread_among(const Settings& given) const {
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

 private:
  void set(std::string_view key, Datum value) {
    checkpoint_.settings.set(key, std::move(value), Source::kFound);
  }

  /// What cannot be read is left unset, and noted.
  void attempt(std::string_view key, const std::function<void()>& read_it) {
    try {
      read_it();
    } catch (const Error& error) {
      unread_.emplace(key, error.what());
    }
  }

  void copy(std::string_view key, const Pickled& value) {
    attempt(key, [&] {
      require(!value.is_none(), "the attribute is missing");
      Datum datum = to_datum(value, file_);
      require(!datum.is_map(), "it is a ", quote(value.keyed ? "dict" : value.class_path()));
      require(!datum.is_null(), "it is neither a number nor a list");
      set(key, std::move(datum));
    });
  }

  void copy_or(std::string_view key, const Pickled& value, Datum otherwise) {
    if (value.is_none()) return set(key, std::move(otherwise));
    copy(key, value);
  }

  const Pickled& return_layers() const {
    return submodule(model_, "backbone.body").attribute("return_layers");
  }

  /// The setting names levels by position, as torchvision's builders do; a backbone made by hand
  /// can call them anything.
  void read_pooled_levels(const Pickled& wanted) {
    const auto text = [](const Pickled& name) {
      return name.is_int() ? std::to_string(name.integer) : name.text.substr(0, 100);
    };
    std::map<std::string, std::string> positions;
    const Pickled& stages = submodule(model_, "backbone.body").attribute("_modules");
    for (size_t i = 0; i < std::min<size_t>(stages.entries(), 256); ++i) {
      const Pickled& name = return_layers()[stages.key(i).text];
      if (!name.is_none()) positions.emplace(text(name), std::to_string(positions.size()));
    }
    if (positions.empty() || wanted.items.size() > 64) return copy("featmap_names", wanted);
    positions.emplace("pool", "pool");
    std::vector<std::string> names;  // torchvision passes over names that no level has.
    for (const Pickled* name : wanted.items) {
      const auto found = positions.find(text(*name));
      if (found != positions.end()) names.push_back(found->second);
    }
    set("featmap_names", Datum::strings(names));
  }

  /// One number, or one for each of the largest parts whose layers agree.
  void read_batch_norm_eps() {
    std::map<std::string, std::set<double>> by_part;
    for (const NamedObject& module : modules_) {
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

  void read_resnet() {
    const Pickled& body = submodule(model_, "backbone.body");
    std::vector<double> returned;
    std::vector<Datum> dilated;
    for (int layer = 1; layer <= 4; ++layer) {
      const std::string name = cat("layer", layer);
      if (!return_layers()[name].is_none()) returned.push_back(layer);
      if (layer == 1) continue;
      const Pickled& first = submodule(body, name + ".0");
      const bool dilates = both(submodule(first, "downsample.0"), "stride") == 1;
      dilated.push_back(Datum::boolean(dilates));
    }
    if (!returned.empty()) set("returned_layers", Datum::numbers(returned));
    set("replace_stride_with_dilation", Datum::list(std::move(dilated)));
  }

  const Pickled& model_;
  TorchFile& file_;
  Checkpoint& checkpoint_;
  std::vector<NamedObject> modules_;
  std::map<std::string, std::string> unread_;  ///< Settings' keys, each with the cause.
};

}  // namespace

void read_model_settings(const Pickled& detector, TorchFile& file, const Settings& given,
                         Checkpoint& checkpoint) {
  if (is_faster_rcnn(detector)) {
    FasterRcnnReader reader(detector, file, checkpoint);
    reader.read();
    // A changed layer is named first, since no setting would cure that.
    expect_stock_faster_rcnn({detector, file, "torchvision's"}, checkpoint.settings);
    return reader.require_unread_among(given);
  }
  with_context("the pickled model's config",
               [&] { read_detr_config(to_datum(detector.attribute("config"), file), checkpoint); });
  expect_stock_detr({detector, file, "transformers'"}, checkpoint.settings);
}

}  // namespace boxcar
