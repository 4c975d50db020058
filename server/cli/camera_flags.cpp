#include "server/cli/camera_flags.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/base/error_of.h"
#include "server/cli/shared_flags.h"

namespace boxcar {
namespace {

constexpr const char* kVariable = "BOXCAR_CAMERA";

char** own_arguments = nullptr;

// glibc gives a constructor the arguments of main().
[[gnu::constructor]] void note_arguments(int, char** arguments, char**) {
  own_arguments = arguments;
}

void blot_out(char* text) { std::fill_n(text, std::strlen(text), '*'); }

void take_cameras_among(std::vector<std::string>& models, const CameraFlags& flags,
                        std::vector<CameraOptions>& cameras) {
  const auto is_camera = [&](const std::string& text) {
    if (flags.cameras.empty()) {
      // The error for a MODEL that does not exist would repeat it.
      const bool is_url = text.find("://") != std::string::npos;
      require(!is_url || (text.find("rtsp") == std::string::npos &&
                          text.find_first_of("@?") == std::string::npos),
              "a MODEL cannot be a URL. Give a camera as --camera NAME=URL; for a model, download ",
              "the file first, or name one on the hub as hf:OWNER/NAME");
      return false;
    }
    return text.find("://") != std::string::npos || text.find("=/dev/v") != std::string::npos;
  };
  for (const std::string& text : models) {
    if (is_camera(text)) with_context("a URL among the models", [&] { add_camera(text, cameras); });
  }
  std::erase_if(models, is_camera);
}

}  // namespace

FlagGroup camera_flags(CameraFlags& flags, CameraSetOptions& options) {
  return {"Cameras",
          {list_flag("--camera", "NAME=URL", flags.cameras,
                     "Detect in an RTSP or MJPEG stream or a V4L2 device; may be repeated"),
           list_flag("--camera-file", "FILE", flags.files,
                     "Lines of NAME=URL, for URLs that have a password"),
           list_flag("--camera-set", "KEY=VALUE", flags.settings,
                     "Set model, fps, threshold, labels and so on; NAME.KEY is for one camera"),
           switch_flag("--track", flags.track, "Give every camera's objects ids that last"),
           trust_any_stream_flag(flags.trust_any_stream),
           duration_flag("--camera-timeout", options.timeout,
                         "How long a camera may give no frame before it is reopened"),
           integer_flag("--max-watchers", options.max_watchers, 1, 1 << 20,
                        "Clients that may watch cameras at once")}};
}

void read_cameras(const CameraFlags& flags, std::vector<std::string>& models,
                  CameraSetOptions& options) {
  std::vector<CameraOptions>& cameras = options.cameras;
  const std::optional<Error> error = error_of([&] {
    for (const std::string& text : flags.cameras) {
      with_context("--camera", [&] { add_camera(text, cameras); });
    }
    take_cameras_among(models, flags, cameras);
    for (const std::string& path : flags.files) {
      with_context("--camera-file", [&] { add_cameras_from(path, cameras); });
    }
    require(options.timeout > Seconds(0), "--camera-timeout must be above 0");
    require(!cameras.empty() || flags.settings.empty(), "--camera-set needs --camera");
    require(!cameras.empty() || !flags.track,
            "--track needs --camera; a client's stream asks for ids with its own `track`");
    for (CameraOptions& camera : cameras) {
      camera.request.track = flags.track;
      camera.trusts_any_certificate = flags.trust_any_stream;
    }
    with_context("--camera-set", [&] { apply_camera_settings(flags.settings, cameras); });
  });
  if (error) throw UsageError(error->what());
}

void hide_camera_urls() {
  for (char** argument = own_arguments; argument != nullptr && *argument != nullptr; ++argument) {
    if (char* scheme_end = std::strstr(*argument, "://")) blot_out(scheme_end + 3);
  }
  // /proc/PID/environ shows the memory, whatever has been unset.
  if (char* value = std::getenv(kVariable)) blot_out(value);
  unsetenv(kVariable);
}

}  // namespace boxcar
