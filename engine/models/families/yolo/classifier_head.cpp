#include "engine/models/families/yolo/heads.h"
#include "engine/models/parts/box_head.h"

namespace boxcar::yolo {

Network build_classifier(Module& head, const ValueIds& maps, const HeadContext& context) {
  const auto& [settings, inputs, info] = context;
  const ValueId pooled = head["pool"](head["conv"](maps.size() == 1 ? maps[0] : head.concat(maps)));
  const ValueId logits = head["linear"](head["drop"](head.reshape(pooled, {0, 1, -1})));
  const int64_t classes = head.nn.graph.shape(logits)[2];

  require(!settings.has("box_nms_thresh"), "box_nms_thresh: a classifier has no NMS; remove it");
  info.score_threshold = settings.fraction("box_score_thresh", 0);
  info.max_detections = settings.integer("box_detections_per_img", 5, 1, kMostBoxes);
  const BoxHead select{.classes = static_cast<int>(classes),
                       .scores = BoxHead::Scores::kSoftmax,
                       .each_class = true,
                       .normalized_boxes = true,
                       .most = info.max_detections};
  GraphTail tail(head.nn.graph.graph(), head.name());
  // Each class has all that the network saw as its box.
  const BoxTables tables{tail.floats({1, 1, 4}, {0, 0, 1, 1}), logits};
  return {select.append(tail, tables, inputs.sizes, inputs.thresholds), classes};
}

}  // namespace boxcar::yolo
