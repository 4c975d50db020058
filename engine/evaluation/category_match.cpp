#include "engine/evaluation/category_match.h"

#include <algorithm>
#include <map>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar {
namespace {

std::string plain(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return lower_case(name);
}

/// Whether a plain name stands for no class. Any two data sets may share one.
bool is_placeholder(const std::string& name) {
  return name.empty() || name == "background" || name == "  background  " || name == "n/a" ||
         name == "???";
}

/// Darknet's list of COCO's classes spells six of them as Pascal VOC does.
std::string as_coco_spells(const std::string& name) {
  static const std::map<std::string, std::string> spellings = {
      {"motorbike", "motorcycle"},     {"aeroplane", "airplane"},       {"sofa", "couch"},
      {"pottedplant", "potted plant"}, {"diningtable", "dining table"}, {"tvmonitor", "tv"}};
  const auto found = spellings.find(name);
  return found == spellings.end() ? name : found->second;
}

}  // namespace

bool is_placeholder_label(const std::string& label) { return is_placeholder(plain(label)); }

// Label 0 is left out, since it may be named as the background. LABEL_1 is transformers' stand-in.
bool labels_have_names(const std::vector<std::string>& labels) {
  for (size_t id = labels.size() > 1 ? 1 : 0; id < labels.size(); ++id) {
    if (labels[id] != cat(id) && labels[id] != cat("LABEL_", id)) return true;
  }
  return false;
}

std::vector<std::optional<size_t>> match_names(const std::vector<std::string>& labels,
                                               const std::vector<std::string>& names) {
  std::map<std::string, size_t> exact;
  std::map<std::string, size_t> loose;
  const auto loosely = [](std::string name) {
    std::ranges::replace_if(
        name, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    return as_coco_spells(plain(std::move(name)));
  };
  for (size_t i = 0; i < names.size(); ++i) {
    exact.emplace(names[i], i);
    loose.emplace(loosely(names[i]), i);
  }
  std::vector<std::optional<size_t>> places(labels.size());
  for (size_t id = 0; id < labels.size(); ++id) {
    if (id < names.size() && names[id] == labels[id]) {
      places[id] = id;  // Two classes may have one name.
    } else if (const auto same = exact.find(labels[id]); same != exact.end()) {
      places[id] = same->second;
    } else if (const auto alike = loose.find(loosely(labels[id])); alike != loose.end()) {
      places[id] = alike->second;
    }
  }
  return places;
}

CategoryMatch match_categories(const std::vector<std::string>& labels,
                               const std::vector<CocoDataset::Category>& categories) {
  CategoryMatch match{std::vector<std::optional<size_t>>(labels.size()),
                      !labels_have_names(labels)};
  std::vector<bool> matched(categories.size());
  bool ids_agree = true;
  bool any_name = false;
  if (!match.by_id) {
    // Of categories with one name, the last wins: some tools put an empty parent of that name
    // first.
    std::map<std::string, size_t> by_name;
    for (size_t i = 0; i < categories.size(); ++i)
      by_name[as_coco_spells(plain(categories[i].name))] = i;
    for (size_t id = 0; id < labels.size(); ++id) {
      const auto found = by_name.find(as_coco_spells(plain(labels[id])));
      if (found == by_name.end()) continue;
      ids_agree = ids_agree && categories[found->second].number() == static_cast<int64_t>(id);
      any_name = any_name || !is_placeholder(found->first);
      match.by_label[id] = found->second;
      matched[found->second] = true;
    }
  }

  const bool trust_ids = match.by_id || (any_name && ids_agree);
  for (size_t i = 0; i < categories.size(); ++i) {
    const auto id = static_cast<size_t>(categories[i].number().value_or(-1));
    if (!matched[i] && trust_ids && id < labels.size() && !match.by_label[id]) {
      match.by_label[id] = i;
      matched[i] = true;
    }
    if (!matched[i]) match.unmatched.push_back(quote(categories[i].name));
  }
  require(match.by_id ? match.unmatched.size() < categories.size() : any_name,
          "none of the categories (", join_some(match.unmatched),
          ") is among the model's labels; name them in the model's order with "
          "--set 'labels=[...]'");
  return match;
}

std::vector<size_t> coco_category_ids(const std::vector<std::string>& labels) {
  const std::vector<std::string>& classes = contiguous_coco_labels();
  std::vector<size_t> ids(labels.size());
  size_t next = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string name = as_coco_spells(plain(labels[i]));
    if (is_placeholder(name)) continue;
    if (next == classes.size() || name != classes[next++]) return {};
    ids[i] = std::ranges::find(coco_labels(), name) - coco_labels().begin();
  }
  if (next < classes.size()) return {};
  // Where the labels have COCO's ids already, a placeholder keeps its own.
  if (ids.back() == labels.size() - 1) return {};
  return ids;
}

void check_match(const CategoryMatch& match, const DetectorInfo& model,
                 const CocoDataset& dataset) {
  std::vector<bool> annotated(dataset.categories.size());
  for (const CocoDataset::Photo& photo : dataset.photos) {
    for (const CocoDataset::Object& object : photo.objects) annotated[object.category] = true;
  }
  const size_t first = model.first_label_id;
  std::vector<bool> findable(dataset.categories.size());
  for (size_t id = first; id < match.by_label.size(); ++id) {
    if (const auto category = match.by_label[id]) findable[*category] = true;
  }
  bool any_scored = false;
  std::vector<std::string> lost;
  for (size_t i = 0; i < annotated.size(); ++i) {
    any_scored = any_scored || (annotated[i] && findable[i]);
    if (annotated[i] && !findable[i]) lost.push_back(quote(dataset.categories[i].name));
  }
  if (lost.empty()) return;
  const char* cure = "; name the labels in the model's order with --set 'labels=[...]'";
  require(!match.by_id, "the model's labels have no names, and its ids, ", first, " to ",
          model.labels.size() - 1, ", lack those of ", join_some(lost), cure);
  require(any_scored, "none of the annotated categories (", join_some(lost),
          ") is among the model's labels", cure);
}

std::vector<CocoDetection> to_coco(const Detections& found, const CategoryMatch& match) {
  std::vector<CocoDetection> detections;
  for (size_t i = 0; i < found.size(); ++i) {
    if (const auto category = match.by_label.at(found.label_ids[i])) {
      detections.push_back({*category, to_coco_box(found.boxes[i]), found.scores[i],
                            found.masks.empty() ? Mask() : found.masks[i],
                            found.keypoints.empty() ? Keypoints() : found.keypoints[i]});
    }
  }
  return detections;
}

}  // namespace boxcar
