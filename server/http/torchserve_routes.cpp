// /predictions and /ping: TorchServe, with its object_detector handler.

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/http/image_upload.h"

namespace boxcar {
namespace {

void complete(RequestOptions& options, const DetectorInfo& model) {
  // TorchServe keeps a score of exactly 0.5, and a threshold has to be beaten.
  assume_boxes_over(std::nextafter(0.5F, 0.0F), options, model);
}

Json write_reply(const Reply& reply) {
  const Detections& found = reply.detections;
  Json list = Json::array();
  for (size_t row = 0; row < found.size(); ++row) {
    Json& object = list.emplace_back(Json::object());
    object[found.labels[row]] = found.boxes[row];
    object["score"] = found.scores[row];
  }
  return list;
}

constexpr ImageDialect kTorchServe{
    .read_field = read_option_field, .complete = complete, .write = write_reply};

HttpResponse ping(const Services& services) {
  if (services.ready() && services.failure().empty()) return json_response({{"status", "Healthy"}});
  HttpResponse response = json_response({{"status", "Unhealthy"}});
  response.status = 503;
  response.headers.emplace_back("Retry-After", "1");
  return response;
}

/// The Java class that TorchServe names in an error.
const char* exception_of(int status) {
  switch (status) {
    case 401:
    case 403:
      return "InvalidKeyException";
    case 404:
      return "ModelNotFoundException";
    case 405:
      return "MethodNotAllowedException";
    case 408:
    case 504:
      return "RequestTimeoutException";
    case 429:
    case 503:
      return "ServiceUnavailableException";
    default:
      return status < 500 ? "BadRequestException" : "InternalServerException";
  }
}

}  // namespace

std::vector<Route> torchserve_routes(const Services& services, SideThread& side_thread) {
  const auto predict = [&pipeline = services.pipeline, &side_thread](const Match& match) {
    std::string version = match.part("version");
    // TorchServe's versions are usually written as 1.0.
    if (version.size() > 2 && version.ends_with(".0")) version.resize(version.size() - 2);
    return upload_image(pipeline, side_thread, match, kTorchServe,
                        [&pipeline, name = match.part("model"), version] {
                          return pipeline.find_model(name, version);
                        });
  };
  // TorchServe's manual uses `curl -T`, which is a PUT.
  return {{"POST", "/predictions/{model}", Right::kUse, predict},
          {"PUT", "/predictions/{model}", Right::kUse, predict},
          {"POST", "/predictions/{model}/{version}", Right::kUse, predict},
          {"PUT", "/predictions/{model}/{version}", Right::kUse, predict},
          {"GET", "/ping", Right::kNone, [&](const Match&) { return ping(services); }}};
}

std::string torchserve_error(int status, std::string_view message) {
  return json_text({{"code", status}, {"type", exception_of(status)}, {"message", message}});
}

}  // namespace boxcar
