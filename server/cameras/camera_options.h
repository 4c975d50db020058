#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/batching/clock.h"
#include "server/pipeline/request_options.h"

namespace boxcar {

/// What the operator said of one camera.
struct CameraOptions {
  std::string name;   ///< Safe in a URL's path, a metric's label and the log.
  std::string url;    ///< Or a device's or a file's path. It is a secret: never write it anywhere.
  std::string model;  ///< May be empty if only one is served.
  double fps = 0;     ///< The most frames a second that go to the model; 0 is no limit.
  bool trusts_any_certificate = false;
  RequestOptions request;
};

struct CameraSetOptions {
  std::vector<CameraOptions> cameras;
  /// How long a camera may give no frame before it is opened again.
  Seconds timeout{10};
  int max_watchers = 256;  ///< Of all the cameras together.
};

// These fail on what is malformed. No error repeats text that could be part of a URL.

/// Adds the camera that NAME=URL describes.
void add_camera(std::string_view text, std::vector<CameraOptions>& cameras);
/// The same for each of a file's lines, but for those that are blank or start with '#'.
void add_cameras_from(const std::string& path, std::vector<CameraOptions>& cameras);
/// Each is KEY=VALUE for every camera, or NAME.KEY=VALUE for one, which wins.
void apply_camera_settings(const std::vector<std::string>& settings,
                           std::vector<CameraOptions>& cameras);

}  // namespace boxcar
