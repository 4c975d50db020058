// /models: Hugging Face's object-detection task. Its errors have the same shape as ours.

#include <nlohmann/json.hpp>

#include <google/protobuf/stubs/strutil.h>

#include "server/http/image_upload.h"
#include "server/http/message_json.h"

namespace boxcar {
namespace {

/// That of the pipeline in transformers.
constexpr float kUsualThreshold = 0.5F;
/// The body may be as large as an image, and a value of two bytes takes sixteen once parsed.
constexpr size_t kMostValues = 10'000;
/// As much as a URL could carry.
constexpr size_t kMostParameterBytes = size_t{16} << 10U;

void read_parameter(const std::string& name, const nlohmann::json& value,
                    DetectParameters& parameters) {
  if (value.is_null()) return;
  if (value.is_array() && name == "labels") {
    for (const nlohmann::json& label : value) {
      parameters.options().labels.push_back(label.is_string() ? label.get<std::string>()
                                                              : label.dump());
    }
    return;
  }
  parameters.add(name, value.is_string() ? value.get<std::string>() : value.dump());
}

std::string read_json(std::string_view body, DetectParameters& parameters) {
  nlohmann::json object = parse_json_object(body, kMostValues);
  const nlohmann::json& given = object["parameters"];
  require(given.is_object() || given.is_null(),
          R"("parameters" must be an object, such as {"threshold": 0.5})");
  require(given.dump().size() <= kMostParameterBytes, R"("parameters" has over )",
          format_bytes(kMostParameterBytes));
  for (const auto& item : given.items()) read_parameter(item.key(), item.value(), parameters);

  const nlohmann::json& inputs = object["inputs"];
  require(inputs.is_string(), R"("inputs" must be one image file in base64)");
  std::string_view text = inputs.get_ref<const std::string&>();
  if (text.starts_with("data:")) text.remove_prefix(text.find(',') + 1);
  std::string image;
  require(google::protobuf::Base64Unescape({text.data(), text.size()}, &image),
          R"("inputs" must be an image file in base64. The server opens no URL and no path)");
  return image;
}

void complete(RequestOptions& options, const DetectorInfo& model) {
  assume_boxes_over(kUsualThreshold, options, model);
}

Json write_reply(const Reply& reply) {
  const Detections& found = reply.detections;
  Json list = Json::array();
  for (size_t row = 0; row < found.size(); ++row) {
    const Corners& box = found.boxes[row];
    const Json corners = {{"xmin", whole_pixel(box[0])},
                          {"ymin", whole_pixel(box[1])},
                          {"xmax", whole_pixel(box[2])},
                          {"ymax", whole_pixel(box[3])}};
    list.push_back({{"score", found.scores[row]}, {"label", found.labels[row]}, {"box", corners}});
  }
  return list;
}

constexpr ImageDialect kHuggingFace{.read_field = read_option_field,
                                    .read_json = read_json,
                                    .complete = complete,
                                    .write = write_reply};

}  // namespace

std::vector<Route> hugging_face_routes(const Services& services, SideThread& side_thread) {
  const auto detect = [&pipeline = services.pipeline, &side_thread](const Match& match) {
    return upload_image(
        pipeline, side_thread, match, kHuggingFace,
        [&pipeline, name = match.part("model")] { return pipeline.find_model(name); });
  };
  // hf:OWNER/NAME is served as NAME, so a client's URL may keep the owner.
  return {{"POST", "/models/{model}", Right::kUse, detect},
          {"POST", "/models/{owner}/{model}", Right::kUse, detect}};
}

}  // namespace boxcar
