#include "server/cli/category_match.h"

#include <algorithm>
#include <map>

#include "engine/base/ascii.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string plain(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return lower_case(name);
}

/// Label 0 is left out, since it may be named as the background. LABEL_1 is transformers' stand-in.
bool has_names(const std::vector<std::string>& labels) {
  for (size_t id = labels.size() > 1 ? 1 : 0; id < labels.size(); ++id) {
    if (labels[id] != cat(id) && labels[id] != cat("LABEL_", id)) return true;
  }
  return false;
}

}  // namespace

CategoryMatch match_categories(const std::vector<std::string>& labels,
                               const std::vector<CocoDataset::Category>& categories) {
  CategoryMatch match{std::vector<std::optional<size_t>>(labels.size()), !has_names(labels)};
  std::vector<bool> matched(categories.size());
  bool ids_agree = true;
  if (!match.by_id) {
    // Of categories with one name, the last wins: some tools put an empty parent of that name
    // first.
    std::map<std::string, size_t> by_name;
    for (size_t i = 0; i < categories.size(); ++i) by_name[plain(categories[i].name)] = i;
    for (size_t id = 0; id < labels.size(); ++id) {
      const auto found = by_name.find(plain(labels[id]));
      if (found == by_name.end()) continue;
      match.by_label[id] = found->second;
      matched[found->second] = true;
      ids_agree = ids_agree && categories[found->second].id == static_cast<int64_t>(id);
    }
  }

  const auto any_matched = [&] { return std::count(matched.begin(), matched.end(), true) > 0; };
  const bool trust_ids = match.by_id || (any_matched() && ids_agree);
  for (size_t i = 0; i < categories.size(); ++i) {
    const auto id = static_cast<size_t>(categories[i].id);
    if (!matched[i] && trust_ids && id < labels.size() && !match.by_label[id]) {
      match.by_label[id] = i;
      matched[i] = true;
    }
    if (!matched[i]) match.unmatched.push_back(quote(categories[i].name));
  }
  require(any_matched(), "none of the categories (", join_some(match.unmatched),
          ") is among the model's labels; name them in the model's order with "
          "--set 'labels=[...]'");
  return match;
}

}  // namespace boxcar
