#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/cli/category_match.h"
#include "server/cli/coco_metrics.h"
#include "server/pipeline/request.h"

// What the commands that take --annotations share.

namespace boxcar {

/// The score threshold at which mAP is published.
inline constexpr float kUsualThreshold = 0.05F;

CocoDataset read_annotations(const std::string& path);

/// Boxes drawn in another frame than the model sees would score nothing, for no visible reason.
void check_size(std::string_view bytes, Size annotated, bool upright);

/// match_categories(), with a line in the log for what is doubtful.
CategoryMatch match_and_warn(const std::vector<std::string>& labels, const CocoDataset& dataset);

std::vector<CocoDetection> to_coco(const std::vector<LabelledDetection>& all,
                                   const CategoryMatch& match);

}  // namespace boxcar
