#pragma once

#include <filesystem>
#include <string>

namespace boxcar {

/// What the HF_* variables say, as huggingface_hub reads them.
struct HubEnvironment {
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
  long metadata_timeout_seconds = 0;
  long download_timeout_seconds = 0;

  static HubEnvironment current();
};

}  // namespace boxcar
