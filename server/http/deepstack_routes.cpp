// /v1/vision: what the clients of DeepStack and CodeProject.AI call.

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/base/parsing.h"
#include "server/http/image_upload.h"

namespace boxcar {
namespace {

constexpr float kUsualConfidence = 0.4F;
/// Frigate has room for this many, and its detector stops with an exception at one more.
constexpr int64_t kFrigateRows = 20;
constexpr const char* kModule = "Boxcar";

void read_field(std::string_view name, std::string_view value, DetectParameters& parameters) {
  if (name != "min_confidence") return read_option_field(name, value, parameters);
  RequestOptions& options = parameters.options();
  options.threshold =
      static_cast<float>(with_context(name, [&] { return parse_number(value, 0, 1); }));
  // Frigate never sends this field. The clients that do can take any number of boxes.
  if (options.max_detections == 0) options.max_detections = std::numeric_limits<int32_t>::max();
}

void complete(RequestOptions& options, const DetectorInfo& model) {
  if (options.max_detections == 0) options.max_detections = kFrigateRows;
  // Home Assistant always asks for 0.1, so its user could not mend a refusal.
  if (options.threshold) options.threshold = std::max(*options.threshold, model.score_floor);
  assume_boxes_over(kUsualConfidence, options, model);
}

int64_t whole_milliseconds(Seconds time) { return std::llround(in_milliseconds(time)); }

Json write_reply(const Reply& reply) {
  const Detections& found = reply.detections;
  Json predictions = Json::array();
  for (size_t row = 0; row < found.size(); ++row) {
    // Clients crop by these.
    const auto corner = [&](int index, int64_t side) {
      return std::clamp<int64_t>(whole_pixel(found.boxes[row][index]), 0, side);
    };
    predictions.push_back({{"label", found.labels[row]},
                           {"confidence", found.scores[row]},
                           {"x_min", corner(0, reply.size.width)},
                           {"y_min", corner(1, reply.size.height)},
                           {"x_max", corner(2, reply.size.width)},
                           {"y_max", corner(3, reply.size.height)}});
  }
  // The keys after the first two are CodeProject.AI's.
  return {{"success", true},
          {"predictions", std::move(predictions)},
          {"count", found.size()},
          {"moduleId", kModule},
          {"inferenceMs", whole_milliseconds(reply.timings.inference)},
          {"processMs", whole_milliseconds(reply.timings.total - reply.timings.queue)},
          {"analysisRoundTripMs", whole_milliseconds(reply.timings.total)}};
}

constexpr ImageDialect kDeepStack{
    .read_field = read_field, .needs_form = true, .complete = complete, .write = write_reply};

std::vector<std::string> detector_names(const Pipeline& pipeline) {
  if (!pipeline.ready()) fail(Code::kUnavailable, "the server is loading its models, or stopping");
  std::vector<std::string> names;
  for (const ModelHandle& model : pipeline.models()) {
    if (model->signature().takes_images) names.push_back(model->name);
  }
  return names;
}

ModelHandle usual_model(const Pipeline& pipeline, const std::string& name) {
  if (!name.empty()) return pipeline.find_model(name);
  const std::vector<std::string> names = detector_names(pipeline);
  require(names.size() <= 1, "several models are loaded (", join_some(names),
          "). Start the server with --deepstack-model NAME, or call /v1/vision/custom/NAME");
  return pipeline.find_model(names.empty() ? "" : names[0]);
}

HttpResponse list_models(const Pipeline& pipeline) {
  return json_response(
      {{"success", true}, {"models", detector_names(pipeline)}, {"moduleId", kModule}});
}

}  // namespace

std::vector<Route> deepstack_routes(const Services& services, SideThread& side_thread,
                                    const std::string& usual_name) {
  Pipeline& pipeline = services.pipeline;
  const auto usual = [&, usual_name](const Match& match) {
    return upload_image(pipeline, side_thread, match, kDeepStack,
                        [&pipeline, usual_name] { return usual_model(pipeline, usual_name); });
  };
  const auto custom = [&](const Match& match) {
    return upload_image(
        pipeline, side_thread, match, kDeepStack,
        [&pipeline, name = match.part("model")] { return pipeline.find_model(name); });
  };
  const auto list = [&](const Match&) { return list_models(pipeline); };
  return {{"POST", "/v1/vision/detection", Right::kUse, usual, KeyPlace::kHeaderOrForm},
          {"GET", "/v1/vision/custom/list", Right::kUse, list},
          {"POST", "/v1/vision/custom/list", Right::kUse, list, KeyPlace::kHeaderOrForm},
          {"POST", "/v1/vision/custom/{model}", Right::kUse, custom, KeyPlace::kHeaderOrForm}};
}

std::string deepstack_error(int status, std::string_view message) {
  return json_text({{"success", false}, {"error", message}, {"code", status}});
}

}  // namespace boxcar
