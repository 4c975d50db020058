#include "engine/models/settings/preprocessor_config.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"

namespace boxcar {
namespace {

/// What transformers makes of Pillow's filters, by their numbers.
constexpr std::array<const char*, 6> kInterpolations = {"nearest-exact", "lanczos", "bilinear",
                                                        "bicubic",       "box",     "hamming"};

/// How each Processor's class names begin.
constexpr std::array<std::string_view, 6> kStems = {"Detr",  "ConditionalDetr", "DeformableDetr",
                                                    "Yolos", "RTDetr",          "RfDetr"};

std::string_view stem_of(Processor processor) { return kStems[static_cast<size_t>(processor)]; }

bool is_class_of(Processor processor, const std::string& name) {
  return std::ranges::any_of(
      std::array{"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"},
      [&](const char* ending) { return name == cat(stem_of(processor), ending); });
}

/// The two values as a list, or null unless the mapping has both.
Datum pair_of(const Datum& map, std::string_view first, std::string_view second) {
  if (find_set(map, first) == nullptr || find_set(map, second) == nullptr) return {};
  return Datum::list({*map.find(first), *map.find(second)});
}

/// [width, height], from {height, width} or from (height, width).
Datum exact_size(const Datum& size) {
  if (size.is_map()) return pair_of(size, "width", "height");
  require(size.as_list().size() == 2, "expected a height and a width");
  return Datum::list({size.as_list()[1], size.as_list()[0]});
}

class Reader {
 public:
  Reader(const Datum& config, Processor processor, Settings& settings)
      : config_(config), is_rt_detr_(processor == Processor::kRtDetr), settings_(settings) {}

  void read() {
    const bool resizes = flag("do_resize", true);
    set("do_resize", Datum::boolean(resizes));
    with_context("size", [&] { read_size(resizes); });
    with_context("resample", [&] {
      const int64_t filter = value_or("resample", Datum::number(2)).as_int(0, 5);
      set("interpolation", Datum::string(kInterpolations[filter]));
    });
    with_context("pad_size", [&] { read_padding(); });

    set("rescale_factor", flag("do_rescale", true)
                              ? value_or("rescale_factor", Datum::number(1.0 / 255))
                              : Datum::number(1));
    if (flag("do_normalize", !is_rt_detr_)) {
      set("image_mean", per_channel("image_mean", {0.485, 0.456, 0.406}));
      set("image_std", per_channel("image_std", {0.229, 0.224, 0.225}));
    } else {
      set("image_mean", Datum::numbers({0, 0, 0}));
      set("image_std", Datum::numbers({1, 1, 1}));
    }
  }

 private:
  void set(std::string_view key, Datum value) {
    settings_.set(key, std::move(value), Source::kFound);
  }

  Datum value_or(std::string_view key, const Datum& otherwise) const {
    const Datum* value = find_set(config_, key);
    return value != nullptr ? *value : otherwise;
  }

  bool flag(std::string_view key, bool otherwise) const {
    return with_context(key, [&] { return value_or(key, Datum::boolean(otherwise)).as_bool(); });
  }

  Datum per_channel(std::string_view key, const std::vector<double>& otherwise) const {
    const Datum value = value_or(key, Datum::numbers(otherwise));
    return value.is_number() ? Datum::list({value, value, value}) : value;
  }

  void read_size(bool resizes) {
    const Datum size = value_or("size", is_rt_detr_ ? Datum::numbers({640, 640}) : Datum());
    Datum edges;
    Datum fit;
    Datum fixed;
    if (size.is_number()) {
      require(!is_rt_detr_ || !resizes || find_set(config_, "max_size") != nullptr,
              "RTDetrImageProcessor takes no single number; give a height and a width");
      edges = Datum::list({size, value_or("max_size", Datum::number(1333))});
    } else if (!size.is_null()) {
      if (size.is_map()) edges = pair_of(size, "shortest_edge", "longest_edge");
      if (size.is_map() && edges.is_null()) fit = pair_of(size, "max_width", "max_height");
      // The Table Transformer's v1.1 has a longest edge alone, which its authors scale to.
      if (size.is_map() && edges.is_null() && fit.is_null() && exact_size(size).is_null())
        fit = pair_of(size, "longest_edge", "longest_edge");
      if (edges.is_null() && fit.is_null()) fixed = exact_size(size);
      require(!resizes || !edges.is_null() || !fit.is_null() || !fixed.is_null(),
              "expected shortest_edge and longest_edge, max_height and max_width, or height and "
              "width, got ",
              quote(size.to_string()));
    }
    if (edges.is_null()) edges = Datum::numbers({800, 1333});
    set("min_size", edges.as_list()[0]);
    set("max_size", edges.as_list()[1]);
    set("fit_size", fit);
    set("fixed_size", fixed);
  }

  void read_padding() {
    const Datum size = value_or("pad_size", {});
    if (size.is_null() ||
        !flag("do_pad", !is_rt_detr_ && flag("pad_and_return_pixel_mask", true))) {
      return set("pad_size", {});
    }
    const Datum padded = size.is_number() ? Datum::list({size, size}) : exact_size(size);
    require(!padded.is_null(), "expected a height and a width");
    set("pad_size", padded);
  }

  const Datum& config_;
  bool is_rt_detr_;
  Settings& settings_;
};

}  // namespace

const Datum* find_processor_class(const Datum& config) {
  // transformers reads the older key only where the newer is missing.
  const Datum* type = find_set(config, "image_processor_type");
  return type != nullptr ? type : find_set(config, "feature_extractor_type");
}

Processor require_processor(const Datum& config, const std::vector<Processor>& accepted) {
  const Datum* type = find_processor_class(config);
  if (type == nullptr) return accepted[0];
  for (const Processor processor : accepted) {
    if (is_class_of(processor, type->as_string())) return processor;
  }
  const std::string own = cat(stem_of(accepted[0]), "ImageProcessor");
  fail(Code::kUnsupported, "it is for ", quote(type->as_string()),
       ", but beside this checkpoint Boxcar runs only ", own, "'s steps; replace the file with ",
       own,
       "(...).save_pretrained(folder), or remove it and give min_size, max_size, image_mean and "
       "image_std in model.yaml (docs/settings.md)");
}

void read_preprocessor_config(const Datum& config, Checkpoint& checkpoint, Processor processor) {
  Reader(config, processor, checkpoint.settings).read();
}

}  // namespace boxcar
