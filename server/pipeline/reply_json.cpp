#include "server/pipeline/reply_json.h"

namespace boxcar {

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
