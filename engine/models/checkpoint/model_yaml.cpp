#include "engine/models/checkpoint/model_yaml.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/formats/file_format.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/yaml.h"
#include "engine/models/families/family.h"
#include "engine/models/onnx/onnx_detector.h"

namespace boxcar {
namespace {

constexpr int64_t kFormat = 1;
constexpr size_t kMaxBytes = size_t{1} << 20U;

void check_format(const Datum& format) {
  if (format.is_number() && format.as_number() > kFormat) {
    fail(Code::kUnsupported, "format ", format.as_string(), " is newer than this Boxcar, which ",
         "reads format ", kFormat, "; upgrade Boxcar");
  }
  require(format.is_number() && format.as_number() == kFormat, "format: expected ", kFormat,
          ", got ", quote(format.to_string()),
          "; write `format: 1`, with no quotes around numbers");
}

void assign(const std::string& key, const Datum& value, GivenSettings& given) {
  std::vector<std::string> keys = {"format", "weights", "backbone"};
  const auto add = [&](const SettingKeys& more) {
    keys.insert(keys.end(), more.begin(), more.end());
  };
  for (const SettingKeys& more : {common_keys(), checkpoint_keys(), onnx_keys()}) add(more);
  for (const Family& family : families()) add(family.settings);
  if (std::find(keys.begin(), keys.end(), key) == keys.end()) {
    fail(Code::kInvalidArgument, "unknown setting ", quote(key), "; did you mean '",
         nearest(key, keys), "'?");
  }
  if (key == "format") {
    check_format(value);
  } else if (key == "weights" || key == "backbone") {
    std::string& name = key == "weights" ? given.weights : given.backbone;
    name = with_context(key, [&] { return value.as_string(); });
    require(!name.empty() && name.find('\0') == std::string::npos, key, ": expected a file's name");
  } else {
    given.settings.set(key, value, Source::kGiven);
  }
}

}  // namespace

GivenSettings parse_model_yaml(const std::string& text) {
  refuse_placeholder(text);
  const Datum document = parse_yaml(text);
  require(document.is_map() || document.is_null(),
          "expected lines of `key: value`, with a space after the colon");
  // Before the keys, because a newer format may have more of them.
  const Datum* format = document.is_map() ? document.find("format") : nullptr;
  require(format != nullptr, "it has no format; start it with the line `format: 1`");
  check_format(*format);

  GivenSettings given;
  for (const std::string& key : document.keys()) assign(key, *document.find(key), given);
  return given;
}

GivenSettings read_model_yaml(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxBytes);
  return with_context(quote_path(path), [&] { return parse_model_yaml(text); });
}

GivenSettings parse_overrides(const std::vector<std::string>& assignments) {
  GivenSettings given;
  for (const std::string& assignment : assignments) {
    with_context("--set " + quote(assignment, 80), [&] {
      const size_t equals = assignment.find('=');
      require(equals != std::string::npos && equals > 0, "expected KEY=VALUE, as in min_size=640");
      std::string key = assignment.substr(0, equals);
      std::erase(key, ' ');
      const std::string value = assignment.substr(equals + 1);
      // An unset shell variable must not pass for null.
      require(value.find_first_not_of(' ') != std::string::npos,
              "the value is empty; write null to mean none");
      assign(key, parse_yaml(value), given);
    });
  }
  return given;
}

void merge(const Settings& from, Settings& into) {
  for (const auto& [key, setting] : from.all()) into.set(key, setting.value, setting.source);
}

}  // namespace boxcar
