#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/models/detector.h"
#include "server/cli/category_match.h"
#include "server/cli/coco_metrics.h"
#include "server/pipeline/request.h"

// What the commands that take --annotations share.

namespace boxcar {

/// The score threshold at which an R-CNN's mAP is published.
inline constexpr float kUsualThreshold = 0.05F;

CocoDataset read_annotations(const std::string& path);

/// Boxes drawn in another frame than the model sees would score nothing, for no visible reason.
void check_size(std::string_view bytes, Size annotated, bool upright);

/// The threshold at which the model's own framework measures mAP, or the nearest that it allows.
float evaluation_threshold(const DetectorInfo& model);

/// match_categories(), with a line in the log for what is doubtful. Fails if the match leaves
/// nothing to score, or goes by ids that cannot be the model's.
CategoryMatch match_and_warn(const DetectorInfo& model, const CocoDataset& dataset);

std::vector<CocoDetection> to_coco(const std::vector<LabelledDetection>& all,
                                   const CategoryMatch& match);

}  // namespace boxcar
