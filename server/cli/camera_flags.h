#pragma once

#include <string>
#include <vector>

#include "server/cameras/camera_options.h"
#include "server/cli/command_line.h"

namespace boxcar {

/// The camera flags of `serve` as they were given.
struct CameraFlags {
  std::vector<std::string> cameras;
  std::vector<std::string> files;
  std::vector<std::string> settings;
  bool track = false;
  bool trust_any_stream = false;
};

FlagGroup camera_flags(CameraFlags& flags, CameraSetOptions& options);

/// Fills in `options.cameras`, or throws a UsageError. In `--camera a=URL b=URL`, the parser takes
/// the second for a MODEL, so such arguments are moved out of `models`.
void read_cameras(const CameraFlags& flags, std::vector<std::string>& models,
                  CameraSetOptions& options);

/// Overwrites the URLs in this process's arguments, which anyone on the machine can read, and
/// takes the cameras out of the environment, which children inherit. It is for a process that has
/// read its flags, and still has one thread.
void hide_camera_urls();

}  // namespace boxcar
