#include "engine/models/settings/settings.h"

#include <utility>

namespace boxcar {

const char* to_string(Source source) {
  return source == Source::kGiven ? "given" : source == Source::kFound ? "found" : "assumed";
}

void Settings::replace(std::string_view key, Datum value, Source source) {
  settings_[std::string(key)] = {std::move(value), source};
}

void Settings::set(std::string_view key, Datum value, Source source) {
  const auto found = settings_.find(key);
  if (found == settings_.end() || found->second.source <= source) {
    replace(key, std::move(value), source);
  }
}

const Datum* Settings::find(std::string_view key) const {
  const auto found = settings_.find(key);
  return found == settings_.end() ? nullptr : &found->second.value;
}

}  // namespace boxcar
