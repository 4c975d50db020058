#include "server/pipeline/reply_json.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace boxcar {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// The library would widen a float to a double first, and print 0.98 as 0.9800000190734863.
std::string json_number(float value) {
  if (!std::isfinite(value)) return "null";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  // Without a point, some parsers would give an integer in one reply and a float in the next.
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string reply_json(std::string_view source, const Reply& reply) {
  std::string line = R"({"source":)" + json_string(source);
  if (reply.error) return line + R"(,"error":)" + json_string(reply.error->what()) + "}";

  line += R"(,"width":)" + std::to_string(reply.size.width);
  line += R"(,"height":)" + std::to_string(reply.size.height);
  line += R"(,"detections":[)";
  for (const LabelledDetection& detection : reply.detections) {
    if (line.back() == '}') line += ',';
    line += R"({"box":[)";
    for (const float corner : detection.box) line += json_number(corner) + ',';
    line.back() = ']';
    line += R"(,"score":)" + json_number(detection.score);
    line += R"(,"label_id":)" + std::to_string(detection.label_id);
    line += R"(,"label":)" + json_string(detection.label) + '}';
  }
  return line + "]}";
}

}  // namespace boxcar
