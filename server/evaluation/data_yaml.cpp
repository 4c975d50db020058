#include "server/evaluation/data_yaml.h"

#include <algorithm>
#include <set>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/text/yaml.h"
#include "preprocessing/decode/decode.h"
#include "server/base/log.h"
#include "server/base/parsing.h"
#include "server/evaluation/label_paths.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostYamlBytes = size_t{16} << 20U;
constexpr int64_t kMostClasses = 1'000'000;
constexpr int64_t kMostKeypoints = 10'000;

std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

/// Roboflow writes "../valid/images" for a folder beside the file, and Ultralytics allows for it.
fs::path below(const fs::path& root, const std::string& entry) {
  const fs::path plain = full_path(root / entry);
  return is_there(plain) || !entry.starts_with("../") ? plain : full_path(root / entry.substr(3));
}

/// A line leads from the list's folder, from the data set's, or as in Ultralytics from the current
/// one. CVAT puts "data/" before it, which is where Darknet keeps a data set.
void add_listed(const fs::path& list, const fs::path& root, std::set<std::string>& photos) {
  std::string text(without_byte_order_mark(read_file(list)));
  require(text.find('\0') == std::string::npos, quote_path(list),
          " is no list of photos in UTF-8; give a folder, or a text file with a path on each line");
  std::ranges::replace(text, '\r', '\n');
  std::vector<std::string> missing;
  for (const std::string_view whole : split_all(text, '\n')) {
    std::string line = with_slashes(std::string(whole));
    line.erase(line.find_last_not_of(" \t") + 1).erase(0, line.find_first_not_of(" \t"));
    if (line.empty()) continue;
    std::vector<fs::path> places = {list.parent_path() / line, root / line, line};
    if (line.starts_with("data/")) places.push_back(list.parent_path() / line.substr(5));
    const auto found = std::ranges::find_if(places, is_there);
    found == places.end() ? missing.push_back(quote(line)) : void(photos.insert(full_path(*found)));
  }
  if (missing.empty()) return;
  log_warning(
      cat("left out of ", quote_path(list), ", since they are missing: ", join_some(missing, 3)));
}

std::string name_of(const Datum& name) {
  require(!name.is_null() && !name.as_string().empty(), "a class has no name");
  return name.as_string();
}

std::vector<std::string> names_of(const Datum& names) {
  std::vector<std::string> list(names.is_map() ? names.keys().size() : names.as_list().size());
  for (size_t id = 0; id < list.size(); ++id) {
    const Datum* name = names.is_map() ? names.find(cat(id)) : &names.as_list()[id];
    require(name != nullptr, "it lacks the id ", id, "; number the classes from 0, with no gap");
    list[id] = name_of(*name);
  }
  return list;
}

YoloKeypointShape shape_of(const Datum& shape) {
  const std::vector<Datum>& sides = shape.as_list();
  require(sides.size() == 2, "expected [keypoints, 2 or 3], got ", quote(shape.to_string()));
  return {static_cast<size_t>(sides[0].as_int(1, kMostKeypoints)),
          static_cast<size_t>(sides[1].as_int(2, 3))};
}

const Datum* given(const Datum& document, std::string_view key) {
  const Datum* value = document.find(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

}  // namespace

bool DataYaml::is_named_as_one(const std::string& path) {
  const std::string name = lower_case(path);
  return name.ends_with(".yaml") || name.ends_with(".yml");
}

DataYaml::DataYaml(const fs::path& path) : path_(path) {
  const std::string text = read_text_file(path, kMostYamlBytes);
  with_context(quote_path(path), [&] {
    document_ = parse_yaml(text);
    require(document_.is_map(), "expected a data set's keys, such as 'val' and 'names'");
  });
}

const Datum* DataYaml::find_split(const std::string& split) const {
  const Datum* found = given(document_, split);
  return found == nullptr && split == "val" ? given(document_, "validation") : found;
}

bool DataYaml::has_split(const std::string& split) const { return find_split(split) != nullptr; }

fs::path DataYaml::locate(const std::string& entry) const {
  require(!entry.empty(), "it is empty");
  const fs::path folder = full_path(path_).parent_path();
  std::string root;
  if (const Datum* value = given(document_, "path")) root = with_slashes(value->as_string());
  if (!root.empty()) {
    // Ultralytics takes a relative `path` from the current folder or its "datasets", and people
    // often mean the file's own.
    std::vector<fs::path> found;
    for (const fs::path& start : {folder, fs::path("."), fs::path("datasets")}) {
      const fs::path place = below(start / root, entry);
      std::error_code error;
      if (is_there(place) && (found.empty() || !fs::equivalent(place, found[0], error))) {
        found.push_back(place);
      }
    }
    if (found.size() == 1) return found[0];
    if (!found.empty()) {
      fail(Code::kInvalidArgument, "it could be ", quote_path(found[0]), " or ",
           quote_path(found[1]), "; make 'path' absolute, or remove it");
    }
  }
  // A data set that was moved keeps the `path` of the machine that it came from.
  fs::path beside = below(folder, entry);
  if (!is_there(beside)) {
    fail(Code::kNotFound, "there is no ", quote_path(below(folder / root, entry)),
         "; set 'path' to the data set's folder, and give the split's place within that");
  }
  if (!root.empty()) {
    log_warning(cat("the data set's 'path', ", quote(root), ", has no ", quote(entry), ", so ",
                    quote_path(beside), " is used"));
  }
  return beside;
}

std::vector<std::string> DataYaml::photos(const std::string& split) const {
  const Datum* entries = find_split(split);
  require(entries != nullptr, quote_path(path_), " has no ", quote(split),
          "; name the photos to use with --split, such as --split train");
  std::set<std::string> photos;
  with_context(cat(quote_path(path_), ": ", quote(split)), [&] {
    for (const Datum& entry : entries->is_list() ? entries->as_list() : std::vector{*entries}) {
      const std::string split_path = with_slashes(entry.as_string());
      const fs::path place = locate(split_path);
      std::error_code error;
      if (fs::is_directory(place, error)) {
        for (const std::string& photo : photos_under(place)) photos.insert(photo);
      } else if (has_image_extension(place.native())) {
        photos.insert(place);
      } else {
        // The data set's folder is where the list's own path starts.
        std::string root = place;
        const bool is_below = root.ends_with(cat('/', split_path));
        if (is_below) root.resize(root.size() - split_path.size());
        add_listed(place, is_below ? fs::path(root) : full_path(path_).parent_path(), photos);
      }
    }
    require(!photos.empty(), "it has no photos");
  });
  return {photos.begin(), photos.end()};
}

YoloClasses DataYaml::classes() const {
  YoloClasses classes{path_};
  const auto read = [&](const char* key, const auto& take) {
    if (const Datum* value = given(document_, key)) {
      with_context(cat(quote_path(path_), ": '", key, "'"), [&] { take(*value); });
    }
  };
  read("names", [&](const Datum& names) { classes.names = names_of(names); });
  classes.count = classes.names.size();
  read("nc", [&](const Datum& count) {
    classes.count = parse_integer(count.as_string(), 1, kMostClasses);  // It may be in quotes.
    require(classes.names.empty() || classes.names.size() == classes.count, "it is ", classes.count,
            ", but 'names' has ", classes.names.size(), "; correct one of them");
  });
  read("kpt_shape", [&](const Datum& shape) { classes.keypoints = shape_of(shape); });
  require(classes.count > 0, quote_path(path_), " has no 'names'; list the classes there");
  return classes;
}

}  // namespace boxcar
