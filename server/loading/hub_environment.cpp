#include "server/loading/hub_environment.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>

#include "engine/base/error.h"
#include "server/loading/environment.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr long kDefaultTimeout = 10;
constexpr double kLongestTimeout = 86'400;  // libcurl rejects those that overflow milliseconds.

long timeout(const char* name) {
  const std::string text = first_variable({name});
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  require(*end == '\0' && seconds >= 0, name, " must be a number of seconds, not ", quote(text));
  return seconds == 0 ? kDefaultTimeout
                      : std::lround(std::ceil(std::min(seconds, kLongestTimeout)));
}

fs::path hub_home() {
  const fs::path chosen = path_variable({"HF_HOME"});
  return chosen.empty() ? user_cache_folder() / "huggingface" : chosen;
}

std::string find_token() {
  if (variable_is_true({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    const fs::path chosen = path_variable({"HF_TOKEN_PATH"});
    std::ifstream(chosen.empty() ? hub_home() / "token" : chosen) >> token;
  }
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });  // It goes into a header.
  return token;
}

}  // namespace

HubEnvironment HubEnvironment::current() {
  const fs::path cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return {url_variable("HF_ENDPOINT", "https://huggingface.co"),
          cache.empty() ? hub_home() / "hub" : cache,
          find_token(),
          variable_is_true({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          timeout("HF_HUB_ETAG_TIMEOUT"),
          timeout("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace boxcar
