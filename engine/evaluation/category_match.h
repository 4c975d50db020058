#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/evaluation/coco_metrics.h"
#include "engine/models/detector.h"

namespace boxcar {

/// Which of a dataset's categories each of a model's labels stands for.
struct CategoryMatch {
  std::vector<std::optional<size_t>> by_label;  ///< Indices into the categories.
  bool by_id = false;                           ///< Names were of no use.
  std::vector<std::string> unmatched;           ///< The quoted names of categories with no label.
};

/// Whether a label stands for no class, as "background" does. Any two data sets may share one.
bool is_placeholder_label(const std::string& label);

/// Whether they are more than their own ids, or stand-ins for those.
bool labels_have_names(const std::vector<std::string>& labels);

/// For each label, its place among `names`. Failing its exact spelling, case and '_' do not count.
std::vector<std::optional<size_t>> match_names(const std::vector<std::string>& labels,
                                               const std::vector<std::string>& names);

/// Goes by name, whatever the case and with '_' for ' '. If the names that match have the same ids
/// too, the rest go by id, and so do all of a model's labels if it has no names. Fails if no
/// category has a label.
CategoryMatch match_categories(const std::vector<std::string>& labels,
                               const std::vector<CocoDataset::Category>& categories);

/// By label id, the ids that COCO's own annotations use, which run from 1 to 90 with gaps. Empty
/// unless the labels are COCO's 80 classes in order, under other ids than those.
std::vector<size_t> coco_category_ids(const std::vector<std::string>& labels);

/// Fails if the match leaves nothing to score, or goes by ids that cannot be the model's. A score
/// of 0 would pass for a bad model, where it is the numbering that is wrong.
void check_match(const CategoryMatch& match, const DetectorInfo& model, const CocoDataset& dataset);

/// Those whose label has a category.
std::vector<CocoDetection> to_coco(const Detections& found, const CategoryMatch& match);

}  // namespace boxcar
