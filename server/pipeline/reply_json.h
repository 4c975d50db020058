#pragma once

#include <string>
#include <string_view>

#include "server/base/json.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// `size` and `counts`. The JSON library finds it by this name.
void to_json(Json& object, const Mask& mask);

// A detection's `mask` or `polygons`, for a protocol that has no type for them.
std::string mask_json(const Mask& mask);
std::string mask_json(const Polygons& polygons);

/// As the proto's Details, with each limb as a pair.
Json details_object(const DetailSpec& details);
std::string details_json(const DetailSpec& details);

/// `source`, `width`, `height` and `detections`, or for a reply that failed, `source` and `error`.
Json reply_object(std::string_view source, const Reply& reply);

/// The same as one line, without its newline.
std::string reply_json(std::string_view source, const Reply& reply);

}  // namespace boxcar
