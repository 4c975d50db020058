#include "engine/models/onnx/configs/paddle_config.h"

#include <utility>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/onnx/configs/config_fields.h"

namespace boxcar {
namespace {

constexpr size_t kMostBytes = size_t{4} << 20;

// OpenCV's numbers for its filters.
constexpr int64_t kLinear = 1;
constexpr int64_t kCubic = 2;

class Steps {
 public:
  explicit Steps(Settings& settings) : settings_(settings) {
    set_untouched_pixels("rgb", settings_);
  }

  void read(const std::string& type, const Datum& step) {
    if (type == "Resize") return resize(step);
    if (type == "NormalizeImage") return normalize(step);
    if (type == "PadStride") return pad(step);
    follow_only(type == "Permute", "this step");
  }

 private:
  void set(const char* key, Datum value) { settings_.set(key, std::move(value), Source::kFound); }

  void resize(const Datum& step) {
    follow_only(width_ == 0 && !normalised_, "a resize that is not the first step");
    follow_only(!flag_or(step, "keep_ratio", true), "keep_ratio");
    const Datum& size = field_of(step, "target_size");
    const std::vector<Datum> sides = size.is_list() ? size.as_list() : std::vector{size, size};
    require(sides.size() == 2, "target_size: expected a height and a width");
    height_ = sides[0].as_int(1, 1'000'000);
    width_ = sides[1].as_int(1, 1'000'000);
    set("resize", Datum::string("stretch"));
    set("fixed_size", Datum::list({sides[1], sides[0]}));

    const Datum* interp = find_set(step, "interp");
    const int64_t filter = interp != nullptr ? interp->as_int(0, 100) : kLinear;
    follow_only(filter == kLinear || filter == kCubic, "its interp");
    set("interpolation", Datum::string(filter == kLinear ? "opencv-linear" : "opencv-cubic"));
  }

  void normalize(const Datum& step) {
    follow_only(!std::exchange(normalised_, true), "a second normalisation");
    follow_only(!flag_or(step, "is_channel_first", false), "is_channel_first");
    if (flag_or(step, "is_scale", true)) set("rescale_factor", Datum::number(1.0 / 255));
    const Datum* kind = find_set(step, "norm_type");
    if (kind != nullptr && kind->as_string() == "none") return;
    follow_only(kind == nullptr || kind->as_string() == "mean_std", "its norm_type");
    set("image_mean", field_of(step, "mean"));
    set("image_std", field_of(step, "std"));
  }

  void pad(const Datum& step) const {
    const int64_t stride = field_of(step, "stride").as_int(-1, 1024);
    follow_only(stride <= 1 || (width_ > 0 && width_ % stride == 0 && height_ % stride == 0),
                "this padding");
  }

  Settings& settings_;
  int64_t height_ = 0;
  int64_t width_ = 0;
  bool normalised_ = false;
};

}  // namespace

void read_paddle_config(ModelFolder& folder, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find("infer_cfg.yml");
  if (!path) return;
  const std::string text = read_text_file(*path, kMostBytes);
  with_context(quote_path(*path), [&] {
    const Datum config = parse_yaml(text);
    Steps steps(checkpoint.settings);
    for (const Datum& step : field_of(config, "Preprocess").as_list()) {
      const std::string& type = field_of(step, "type").as_string();
      with_context(quote(type), [&] { steps.read(type, step); });
    }
    checkpoint.settings.set("labels", field_of(config, "label_list"), Source::kFound);
    if (const Datum* least = find_set(config, "draw_threshold"))
      checkpoint.settings.set("box_score_thresh", *least, Source::kFound);
  });
}

}  // namespace boxcar
