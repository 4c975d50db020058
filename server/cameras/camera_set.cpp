#include "server/cameras/camera_set.h"

#include <utility>

#include "server/cameras/live_camera.h"

namespace boxcar {

CameraSet::CameraSet(const CameraSetOptions& options, Pipeline& pipeline)
    : options_(options), pipeline_(pipeline) {
  cameras_.reserve(options.cameras.size());
  for (const CameraOptions& camera : options.cameras) {
    cameras_.push_back(std::make_unique<LiveCamera>(camera, options.timeout, pipeline));
  }
}

CameraSet::~CameraSet() { stop(); }

void CameraSet::check_models(bool more_may_come) {
  ModelTable models;
  for (const ModelHandle& model : pipeline_.models()) models.put(model);
  for (const auto& camera : cameras_) {
    with_context(cat("camera ", quote(camera->options().name)),
                 [&] { camera->check_model(models, more_may_come); });
  }
}

void CameraSet::start() {
  for (const auto& camera : cameras_) camera->start(stop_.get_token());
}

std::vector<CameraStatus> CameraSet::list() const {
  std::vector<CameraStatus> all;
  all.reserve(cameras_.size());
  for (const auto& camera : cameras_) all.push_back(camera->status());
  return all;
}

std::vector<CameraCounts> CameraSet::counts() const {
  std::vector<CameraCounts> all;
  all.reserve(cameras_.size());
  for (const auto& camera : cameras_) all.push_back(camera->counts());
  return all;
}

LiveCamera& CameraSet::find(std::string_view name) const {
  if (cameras_.empty()) {
    fail(Code::kNotFound, "the server has no cameras; start it with --camera NAME=URL");
  }
  if (name.empty() && cameras_.size() == 1) return *cameras_.front();
  std::vector<std::string> names;
  names.reserve(cameras_.size());
  for (const auto& camera : cameras_) {
    if (camera->options().name == name) return *camera;
    names.push_back(quote(camera->options().name));
  }
  if (name.empty()) {
    fail(Code::kNotFound, "there are several cameras, so name one of ", join_some(names));
  }
  fail(Code::kNotFound, "no camera is named ", quote(name), "; the server has ", join_some(names));
}

std::unique_ptr<CameraWatch> CameraSet::watch(std::string_view camera, const WatchOptions& options,
                                              std::function<void()> wake) {
  LiveCamera& found = find(camera);
  const int others = watchers_++;
  std::shared_ptr<void> ticket(nullptr, [this](void*) { --watchers_; });
  if (others >= options_.max_watchers) {
    fail(Code::kResourceExhausted, "the cameras have ", options_.max_watchers,
         " watchers already; retry later, or raise --max-watchers");
  }
  return found.watch(options, std::move(wake), std::move(ticket));
}

}  // namespace boxcar
