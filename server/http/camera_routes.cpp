// /v1/cameras: the cameras that the operator named, and their results as server-sent events.

#include <utility>

#include <google/protobuf/stubs/strutil.h>
#include <nlohmann/json.hpp>

#include "server/http/query.h"
#include "server/http/route.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

/// The line that `boxcar detect` prints for a video's frame.
std::string result_json(const CameraResult& result, bool with_picture) {
  Json rest = reply_object(result.camera, result.reply);
  rest.erase("source");
  // A Json's numbers are floats, which after a day are too coarse for a frame's time.
  std::string text = cat(R"({"source":)", json_string(result.camera), R"(,"frame":)", result.frame,
                         R"(,"time":)", nlohmann::json(result.seconds).dump(), ',');
  text.append(json_text(rest), 1);
  if (!with_picture || result.picture.empty()) return text;
  std::string picture;
  google::protobuf::Base64Escape(result.picture, &picture);
  text.pop_back();
  return text.append(R"(,"picture":")").append(picture).append(R"("})");
}

/// Cameras take turns, so that a slow client still sees them all.
class CameraEvents final : public EventSource {
 public:
  CameraEvents(Cameras& cameras, const std::vector<std::string>& names, const WatchOptions& options,
               const std::function<void()>& wake)
      : pictures_(options.pictures) {
    watches_.reserve(names.size());
    for (const std::string& name : names) watches_.push_back(cameras.watch(name, options, wake));
  }

  std::string take() override {
    for (size_t tried = 0; tried < watches_.size(); ++tried) {
      const CameraResultHandle result = watches_[turn_++ % watches_.size()]->take();
      if (result) return result_json(*result, pictures_);
    }
    return "";
  }

 private:
  const bool pictures_;
  std::vector<std::unique_ptr<CameraWatch>> watches_;
  size_t turn_ = 0;
};

Streamed events_of(Cameras& cameras, std::vector<std::string> names, const Match& match) {
  const WatchOptions options = parse_watch_query(match.query);
  Streamed route;
  route.open = [&cameras, names = std::move(names), options](const std::function<void()>& wake) {
    return std::make_unique<CameraEvents>(cameras, names, options, wake);
  };
  return route;
}

std::vector<std::string> all_names(const Cameras& cameras) {
  const std::vector<CameraStatus> all = cameras.list();
  if (all.empty()) fail(Code::kNotFound, "there is no camera. Serve one with --camera NAME=URL");
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const CameraStatus& camera : all) names.push_back(camera.name);
  return names;
}

HttpResponse list_cameras(const Cameras& cameras) {
  Json rows = Json::array();
  for (const CameraStatus& camera : cameras.list()) {
    Json& row = rows.emplace_back();
    row["name"] = camera.name;
    row["model"] = camera.model;
    row["connected"] = camera.connected;
    if (!camera.error.empty()) row["error"] = camera.error;
  }
  return {.body = json_text({{"cameras", std::move(rows)}}) + '\n'};
}

}  // namespace

std::vector<Route> camera_routes(const Services& services) {
  Cameras& cameras = services.cameras;
  return {{"GET", "/v1/cameras", Right::kUse, [&](const Match&) { return list_cameras(cameras); }},
          {"GET", "/v1/cameras/events", Right::kUse,
           [&](const Match& match) { return events_of(cameras, all_names(cameras), match); }},
          {"GET", "/v1/cameras/{camera}/events", Right::kUse,
           [&](const Match& match) { return events_of(cameras, {match.part("camera")}, match); }}};
}

}  // namespace boxcar
