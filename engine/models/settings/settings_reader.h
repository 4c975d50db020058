#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/input/input_spec.h"
#include "engine/models/settings/settings.h"

namespace boxcar {

/// Reads settings as typed values, and records each default that it falls back on. An error names
/// the key.
class SettingsReader {
 public:
  /// Defaults count as found if the settings name an `architecture`, and as assumed otherwise.
  explicit SettingsReader(Settings& settings)
      : settings_(settings),
        defaults_(settings.find("architecture") != nullptr ? Source::kFound : Source::kAssumed) {}
  SettingsReader(Settings& settings, Source defaults) : settings_(settings), defaults_(defaults) {}

  /// A reader of the same settings, whose defaults count as from that source.
  SettingsReader with_defaults(Source defaults) { return {settings_, defaults}; }

  /// Whether the key has a value other than null.
  bool has(const std::string& key) const;
  void record(const std::string& key, Datum value, Source source) {
    settings_.set(key, std::move(value), source);
  }
  void replace(const std::string& key, Datum value, Source source) {
    settings_.replace(key, std::move(value), source);
  }

  void forget(const std::string& key) { settings_.erase(key); }

  /// Of a key that has a value.
  Source source(const std::string& key) const { return settings_.all().at(key).source; }
  bool is_given(const std::string& key) const { return has(key) && source(key) == Source::kGiven; }
  /// Whether the key's value is a default that nothing confirms.
  bool is_assumed(const std::string& key) const {
    return has(key) && source(key) == Source::kAssumed;
  }
  /// Gives the key this default, unless it has a value.
  void fall_back(const std::string& key, Datum fallback) {
    if (!has(key)) settings_.replace(key, std::move(fallback), defaults_);
  }

  /// `parse(value)`, where the value is `fallback` if the key has none.
  template <class Parse>
  auto read(const std::string& key, Datum fallback, const Parse& parse) {
    fall_back(key, std::move(fallback));
    return with_context(key, [&] { return parse(*settings_.find(key)); });
  }
  /// For a step that is off unless asked for.
  template <class Parse>
  auto optional(const std::string& key, const Parse& parse) {
    using Result = std::optional<decltype(parse(Datum()))>;
    return has(key) ? Result(read(key, {}, parse)) : Result();
  }

  int integer(const std::string& key, int fallback, int least, int most);
  float fraction(const std::string& key, double fallback);
  bool flag(const std::string& key, bool fallback);
  /// The index of the value among `choices`, of which the first is the default.
  size_t choice(const std::string& key, const std::vector<std::string>& choices);
  /// From [width, height].
  std::optional<Size> size(const std::string& key);

 private:
  Settings& settings_;
  Source defaults_;
};

/// No side of an input is longer.
inline constexpr int kLongestSide = 1 << 15;
/// No count of boxes is larger.
inline constexpr int kMostBoxes = 100000;

/// The index of `value` among `choices`, or an error that lists them.
size_t parse_choice(const Datum& value, const std::vector<std::string>& choices);

/// A list of one or more numbers above zero, or one such number.
std::vector<float> parse_positives(const Datum& value);

}  // namespace boxcar
