#include "server/loading/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "engine/base/ascii.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string home_folder() {
  if (std::string home = first_variable({"HOME"}); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(getuid(), &entry, text.data(), text.size(), &found);
  require(found != nullptr, "there is no home folder to cache in; set HOME or XDG_CACHE_HOME");
  return found->pw_dir;
}

/// Replaces $NAME and ${NAME}; one that is not set stays as it is written.
std::string expand_variables(std::string text) {
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const size_t brace = text[at + 1] == '{' ? 1 : 0;
    const size_t begin = at + 1 + brace;
    size_t end = begin;
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 || text[end] == '_') ++end;
    const std::string value = first_variable({text.substr(begin, end - begin).c_str()});
    if (value.empty() || (brace == 1 && text[end] != '}')) {
      ++at;
    } else {
      text.replace(at, end + brace - at, value);
      at += value.size();
    }
  }
  return text;
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool variable_is_true(std::initializer_list<const char*> names) {
  const std::string value = lower_case(first_variable(names));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::filesystem::path path_variable(std::initializer_list<const char*> names) {
  std::string path = first_variable(names);
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, home_folder());
  return expand_variables(path);
}

std::filesystem::path user_cache_folder() {
  const std::filesystem::path chosen = path_variable({"XDG_CACHE_HOME"});
  return chosen.empty() ? std::filesystem::path(home_folder()) / ".cache" : chosen;
}

std::string url_variable(const char* name, const std::string& otherwise) {
  std::string url = first_variable({name});
  if (url.empty()) return otherwise;
  require(url.starts_with("https://") || url.starts_with("http://"), name,
          " must start with https:// or http://");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

}  // namespace boxcar
