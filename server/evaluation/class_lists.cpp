#include "server/evaluation/class_lists.h"

#include <algorithm>
#include <map>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/formats/input_file.h"
#include "engine/formats/labels_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

YoloClasses read_list(const fs::path& file) {
  if (DataYaml::is_named_as_one(file)) return DataYaml(file).classes();
  YoloClasses classes{file, read_labels_file(file)};
  classes.count = classes.names.size();
  return classes;
}

/// LabelImg adds a new class to the end of its list, so one list may be the start of another.
void merge(YoloClasses& all, const YoloClasses& one) {
  const auto [ours, theirs] = std::ranges::mismatch(all.names, one.names);
  if (ours != all.names.end() && theirs != one.names.end()) {
    fail(Code::kInvalidArgument, "class ", ours - all.names.begin(), " is ", quote(*ours), " in ",
         quote_path(all.source), " but ", quote(*theirs), " in ", quote_path(one.source),
         "; correct or remove the list that is out of date");
  }
  const YoloKeypointShape keypoints = all.keypoints.count > 0 ? all.keypoints : one.keypoints;
  if (std::pair(one.names.size(), one.count) > std::pair(all.names.size(), all.count)) all = one;
  all.keypoints = keypoints;
}

/// Returns whether the folder has any list.
bool merge_lists_in(const fs::path& folder, YoloClasses& all) {
  std::set<fs::path> lists;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_class_list(entry->path())) lists.insert(entry->path());
  }
  for (const fs::path& list : lists) merge(all, read_list(list));
  return !lists.empty();
}

}  // namespace

bool is_class_list(const fs::path& file) {
  const std::string name = lower_case(file.filename().native());
  return name == kClassesTxt || name == kDataYaml || name == "data.yml" || name == "dataset.yaml" ||
         name == "_darknet.labels" || (name.ends_with(".names") && !name.starts_with('.'));
}

YoloClasses find_classes(const std::set<fs::path>& folders, const fs::path& top, int levels) {
  fs::path highest = top;
  for (int level = 0; level < levels; ++level) highest = highest.parent_path();
  YoloClasses all;
  std::map<fs::path, bool> has_list;
  for (fs::path folder : folders) {
    for (;; folder = folder.parent_path()) {
      const auto [entry, is_new] = has_list.try_emplace(folder);
      if (is_new) entry->second = merge_lists_in(folder, all);
      if (entry->second || folder == highest || !folder.has_relative_path()) break;
    }
  }
  return all;
}

}  // namespace boxcar
