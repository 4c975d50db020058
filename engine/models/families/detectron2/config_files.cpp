#include "engine/models/families/detectron2/config_files.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/formats/file_format.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/formats/text/yaml.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBytes = size_t{1} << 20U;
constexpr size_t kMaxBases = 16;
constexpr std::string_view kWriteItWhole = "write the whole config with cfg.dump()";

Datum read_document(const fs::path& path) {
  const std::string text = read_text_file(path, kMaxBytes);
  return with_context(quote_path(path), [&] {
    refuse_placeholder(text);
    const Datum document = parse_yaml(text);
    return document.is_map() ? document : Datum::map({}, {});
  });
}

/// A base's name in the folder. It is relative to the file `name`, which refers to it.
std::string base_name(const std::string& name, const std::string& base) {
  require(base.find("://") == std::string::npos, quote(base),
          " is a URL, which Boxcar does not fetch; name a copy of that file, or ", kWriteItWhole);
  require(!base.empty() && base.find('\0') == std::string::npos, "expected a file's name");
  return (fs::path(name).parent_path() / base).lexically_normal();
}

/// Python's literals differ from YAML's in little but the brackets of a tuple.
Datum literal(const Datum& value) {
  if (value.kind() != Datum::Kind::kString) return value;
  std::string text = value.as_string();
  const bool sequence = text.starts_with('(') || text.starts_with('[');
  if (!sequence && text.find_first_of("+-.0123456789") != 0 && text != "True" && text != "False") {
    return value;
  }
  std::replace(text.begin(), text.end(), '(', '[');
  std::replace(text.begin(), text.end(), ')', ']');
  try {
    return parse_yaml(text);
  } catch (const Error&) {
    return value;  // The caller says what it expected instead.
  }
}

const Datum* find_in(const Datum& map, std::string_view key) {
  require(map.find("<<") == nullptr, "YAML's merge key << is not supported; ", kWriteItWhole);
  const size_t dot = key.find('.');
  const Datum* value = find_set(map, key.substr(0, dot));
  return value == nullptr || dot == std::string_view::npos ? value
                                                           : find_in(*value, key.substr(dot + 1));
}

}  // namespace

ConfigFiles::ConfigFiles(ModelFolder& folder, const std::string& name) {
  std::string next = name;
  std::vector<fs::path> paths = {folder.find(name).value_or(name)};
  while (true) {
    documents_.push_back(read_document(paths.back()));
    const Datum* base = find_set(documents_.back(), "_BASE_");
    if (base == nullptr) return;
    with_context(quote_path(paths.back()) + ": _BASE_", [&] {
      next = base_name(next, base->as_string());
      const std::optional<fs::path> path = folder.find(next);
      if (!path) {
        fail(Code::kNotFound, quote(base->as_string()), " is missing; copy it to that place, or ",
             kWriteItWhole);
      }
      for (const fs::path& earlier : paths) {
        std::error_code error;
        require(!fs::equivalent(earlier, *path, error), quote(base->as_string()),
                " leads back to this file; break the cycle");
      }
      require(paths.size() <= kMaxBases, "the bases are over ", kMaxBases, " deep; ",
              kWriteItWhole);
      paths.push_back(*path);
    });
  }
}

std::optional<Datum> ConfigFiles::find(std::string_view key) const {
  for (const Datum& document : documents_) {
    if (const Datum* value = find_in(document, key)) return literal(*value);
  }
  return std::nullopt;
}

}  // namespace boxcar
