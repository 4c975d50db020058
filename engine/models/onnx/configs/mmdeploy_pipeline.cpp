#include "engine/models/onnx/configs/mmdeploy_pipeline.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/models/onnx/configs/config_fields.h"

namespace boxcar {
namespace {

/// These only load the image, or change how it is held.
constexpr std::array kPlumbing = {"LoadImageFromFile", "LoadAnnotations", "DefaultFormatBundle",
                                  "ImageToTensor",     "Collect",         "PackDetInputs"};

/// [width, height], from the SDK's [height, width] or from one number.
std::vector<double> size_of(const Datum& size) {
  const std::vector<Datum> sides = size.is_list() ? size.as_list() : std::vector{size};
  require(sides.size() == 1 || sides.size() == 2, "expected a height and a width");
  return {sides.back().as_number(1, 1e6), sides.front().as_number(1, 1e6)};
}

double fill_of(const Datum& step) {
  const Datum* fill = find_set(step, "pad_val");
  if (fill != nullptr && fill->is_map()) fill = find_set(*fill, "img");
  if (fill == nullptr) return 0;
  const std::vector<Datum> channels = fill->is_list() ? fill->as_list() : std::vector{*fill};
  require(!channels.empty(), "pad_val is empty");
  for (const Datum& channel : channels) {
    follow_only(channel.as_number() == channels[0].as_number(), "a pad_val that is not grey");
  }
  return channels[0].as_number();
}

class Steps {
 public:
  explicit Steps(Settings& settings) : settings_(settings) {
    set_untouched_pixels("bgr", settings_);
  }

  void read(const std::string& type, const Datum& step) {
    if (type == "Resize") return resize(step);
    if (type == "LetterResize") return letterbox(step);
    if (type == "Normalize") return normalize(step);
    if (type == "Pad") return pad(step);
    follow_only(std::ranges::count(kPlumbing, type) > 0, "this step");
  }

 private:
  void set(const char* key, Datum value) { settings_.set(key, std::move(value), Source::kFound); }

  void fit(const char* how, const Datum& size) {
    follow_only(size_.empty(), "a second resize");
    size_ = size_of(size);
    set("resize", Datum::string(how));
    set("interpolation", Datum::string("opencv-linear"));
  }

  void resize(const Datum& step) {
    const Datum* filter = find_set(step, "interpolation");
    follow_only(filter == nullptr || filter->as_string() == "bilinear", "its interpolation");
    keeps_ratio_ = flag_or(step, "keep_ratio", false);
    fit(keeps_ratio_ ? "keep_ratio" : "stretch", field_of(step, "size"));
    if (!keeps_ratio_) return set("fixed_size", Datum::numbers(size_));
    set("min_size", Datum::number(std::ranges::min(size_)));
    set("max_size", Datum::number(std::ranges::max(size_)));
  }

  void letterbox(const Datum& step) {
    follow_only(flag_or(step, "allow_scale_up", true), "allow_scale_up: false");
    follow_only(!flag_or(step, "use_mini_pad", false) && !flag_or(step, "stretch_only", false),
                "use_mini_pad or stretch_only");
    fit("letterbox", field_of(step, "scale"));
    set("fixed_size", Datum::numbers(size_));
    set("pad_value", Datum::number(fill_of(step)));
    set("size_divisible", Datum::number(1));
  }

  void normalize(const Datum& step) {
    normalised_ = true;
    set("image_mean", field_of(step, "mean"));
    set("image_std", field_of(step, "std"));
    if (flag_or(step, "to_rgb", true)) set("channel_order", Datum::string("rgb"));
  }

  void pad(const Datum& step) {
    if (const Datum* divisor = find_set(step, "size_divisor")) {
      const int64_t multiple = divisor->as_int(1, 1024);
      const auto divides = [&](double side) { return static_cast<int64_t>(side) % multiple == 0; };
      const bool one_size = !size_.empty() && (!keeps_ratio_ || padded_);
      if (multiple == 1 || (one_size && std::ranges::all_of(size_, divides))) return;
      follow_only(keeps_ratio_ && !padded_ && normalised_ && fill_of(step) == 0,
                  "this size_divisor");
      return set("size_divisible", *divisor);
    }
    const bool square = flag_or(step, "pad_to_square", false);
    follow_only(!size_.empty() && (!square || size_[0] == size_[1]), "this padding");
    const std::vector<double> size = square ? size_ : size_of(field_of(step, "size"));
    if (!keeps_ratio_ && size == size_) return;
    follow_only(keeps_ratio_ && !padded_ && (!normalised_ || fill_of(step) == 0), "this padding");
    padded_ = true;
    size_ = size;
    set("pad_size", Datum::numbers(size));
    if (!normalised_) set("pad_value", Datum::number(fill_of(step)));
  }

  Settings& settings_;
  std::vector<double> size_;
  bool keeps_ratio_ = false;
  bool normalised_ = false;
  bool padded_ = false;
};

}  // namespace

void read_mmdeploy_pipeline(ModelFolder& folder, Checkpoint& checkpoint) {
  const std::optional<std::filesystem::path> path = folder.find("pipeline.json");
  if (!path) return;
  const Datum document = read_json_file(*path);
  with_context(quote_path(*path), [&] {
    Steps steps(checkpoint.settings);
    for (const Datum& task : field_of(field_of(document, "pipeline"), "tasks").as_list()) {
      if (const Datum* transforms = find_set(task, "transforms")) {
        for (const Datum& step : transforms->as_list()) {
          const std::string& type = field_of(step, "type").as_string();
          with_context(quote(type), [&] { steps.read(type, step); });
        }
      }
      const Datum* params = find_set(task, "params");
      if (params == nullptr) continue;
      const Datum* second_stage = find_set(*params, "rcnn");
      if (const Datum* least =
              find_set(second_stage != nullptr ? *second_stage : *params, "score_thr")) {
        checkpoint.settings.set("box_score_thresh", *least, Source::kFound);
      }
    }
  });
}

}  // namespace boxcar
