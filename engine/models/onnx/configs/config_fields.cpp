#include "engine/models/onnx/configs/config_fields.h"

#include "engine/base/error.h"
#include "engine/formats/text/json.h"

namespace boxcar {

const Datum& field_of(const Datum& map, std::string_view key) {
  const Datum* value = find_set(map, key);
  require(value != nullptr, "it lacks ", key);
  return *value;
}

bool flag_of(const Datum& map, std::string_view key, bool otherwise) {
  const Datum* value = find_set(map, key);
  return value != nullptr ? value->as_bool() : otherwise;
}

void follow_only(bool holds, const char* what) {
  if (holds) return;
  fail(Code::kUnsupported, "Boxcar cannot follow ", what,
       "; move the file away, and describe the input in model.yaml (see docs/onnx.md)");
}

}  // namespace boxcar
