#pragma once

#include <string>
#include <string_view>

#include "engine/evaluation/category_match.h"
#include "engine/models/detector.h"

// What the commands that take --annotations share.

namespace boxcar {

CocoDataset read_annotations(const std::string& path);

/// Boxes drawn in another frame than the model sees would score nothing, for no visible reason.
void check_size(std::string_view bytes, Size annotated, bool upright);

/// match_categories(), with a line in the log for what is doubtful. Fails if the match leaves
/// nothing to score, or goes by ids that cannot be the model's.
CategoryMatch match_and_warn(const DetectorInfo& model, const CocoDataset& dataset);

}  // namespace boxcar
