#include "engine/models/settings/settings_reader.h"

#include "engine/input/named_size.h"

#include <algorithm>

namespace boxcar {

bool SettingsReader::has(const std::string& key) const {
  const Datum* value = settings_.find(key);
  return value != nullptr && !value->is_null();
}

int SettingsReader::integer(const std::string& key, int fallback, int least, int most) {
  return read(key, Datum::number(fallback),
              [&](const Datum& value) { return static_cast<int>(value.as_int(least, most)); });
}

float SettingsReader::fraction(const std::string& key, double fallback) {
  return read(key, Datum::number(fallback),
              [](const Datum& value) { return static_cast<float>(value.as_number(0, 1)); });
}

bool SettingsReader::flag(const std::string& key, bool fallback) {
  return read(key, Datum::boolean(fallback), [](const Datum& value) { return value.as_bool(); });
}

size_t SettingsReader::choice(const std::string& key, const std::vector<std::string>& choices) {
  return read(key, Datum::string(choices[0]),
              [&](const Datum& value) { return parse_choice(value, choices); });
}

std::optional<Size> SettingsReader::size(const std::string& key) {
  const std::optional<Size> size = optional(key, [](const Datum& value) {
    if (!value.is_list() || value.as_list().size() != 2)
      return parse_named_size(value, kLongestSide);
    return Size{static_cast<int>(value.as_list()[1].as_int(1, kLongestSide)),
                static_cast<int>(value.as_list()[0].as_int(1, kLongestSide))};
  });
  // Programs that read `inspect --json` expect the list.
  if (size) {
    replace(key,
            Datum::numbers({static_cast<double>(size->width), static_cast<double>(size->height)}),
            source(key));
  }
  return size;
}

size_t parse_choice(const Datum& value, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), value.as_string());
  require(found != choices.end(), "expected one of ", join(choices), "; got ",
          quote(value.as_string()));
  return found - choices.begin();
}

std::vector<float> parse_positives(const Datum& value) {
  if (!value.is_list()) return parse_positives(Datum::list({value}));
  std::vector<float> numbers;
  for (const Datum& item : value.as_list()) {
    numbers.push_back(static_cast<float>(item.as_number(1e-6, 1e6)));
  }
  require(!numbers.empty(), "expected at least one number");
  return numbers;
}

}  // namespace boxcar
