#include "engine/models/onnx/configs/config_fields.h"

#include "engine/base/error.h"
#include "engine/formats/text/json.h"

namespace boxcar {

const Datum& field_of(const Datum& map, std::string_view key) {
  const Datum* value = find_set(map, key);
  require(value != nullptr, "it lacks ", key);
  return *value;
}

void set_untouched_pixels(const char* channel_order, Settings& settings) {
  settings.set("resize", Datum::string("none"), Source::kFound);
  settings.set("channel_order", Datum::string(channel_order), Source::kFound);
  settings.set("rescale_factor", Datum::number(1), Source::kFound);
  settings.set("image_mean", Datum::number(0), Source::kFound);
  settings.set("image_std", Datum::number(1), Source::kFound);
}

void follow_only(bool holds, const char* what) {
  if (holds) return;
  fail(Code::kUnsupported, "Boxcar cannot follow ", what,
       "; move the file away, and describe the input in model.yaml (see docs/onnx.md)");
}

}  // namespace boxcar
