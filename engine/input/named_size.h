#pragma once

#include "engine/base/datum.h"
#include "engine/base/error.h"
#include "engine/input/input_spec.h"

namespace boxcar {

/// From {width: W, height: H}, the one form of a size whose order cannot be mistaken.
inline Size parse_named_size(const Datum& value, int longest) {
  const auto has = [&](const char* key) { return value.find(key) != nullptr; };
  require(value.is_map() && value.keys().size() == 2 && has("width") && has("height"),
          "expected {width: W, height: H}, with a space after each colon, got ",
          quote(value.to_string(), 80));
  const auto side = [&](const char* key) {
    return static_cast<int>(with_context(key, [&] { return value.find(key)->as_int(1, longest); }));
  };
  return {.height = side("height"), .width = side("width")};
}

}  // namespace boxcar
