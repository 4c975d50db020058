#include "engine/models/parts/requested_nms.h"

namespace boxcar {
namespace {

bool suppresses_within_classes(const Op& op) {
  if (const auto* select = std::get_if<SelectBoxes>(&op)) return select->nms_threshold.has_value();
  if (const auto* rotated = std::get_if<RotatedNms>(&op))
    return rotated->within_classes && rotated->nms_threshold < 1;
  return std::holds_alternative<BatchedNms>(op);
}

}  // namespace

bool connect_requested_nms(Graph& graph, ValueId overlaps) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!suppresses_within_classes(node->op)) continue;
    node->inputs.push_back(overlaps);
    return true;
  }
  return false;
}

}  // namespace boxcar
