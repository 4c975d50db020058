#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/base/datum.h"

namespace boxcar {

/// Where a setting's value came from, weakest first.
enum class Source {
  kAssumed,  ///< A stock model's default; nothing says that this model was trained with it.
  kFound,    ///< In the weights, a pickled model, config.json, or the named `architecture`.
  kGiven,    ///< In model.yaml or --set.
};

const char* to_string(Source source);

struct Setting {
  Datum value;
  Source source = Source::kGiven;
};

/// A model's settings, under model.yaml's keys.
class Settings {
 public:
  /// Replaces the key's value unless that came from a stronger source.
  void set(std::string_view key, Datum value, Source source);
  /// Likewise, whatever the source of the old value.
  void replace(std::string_view key, Datum value, Source source);
  void erase(const std::string& key) { settings_.erase(key); }

  /// Null if the key is not set.
  const Datum* find(std::string_view key) const;

  const std::map<std::string, Setting, std::less<>>& all() const { return settings_; }

 private:
  std::map<std::string, Setting, std::less<>> settings_;
};

}  // namespace boxcar
