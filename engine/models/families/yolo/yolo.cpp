#include "engine/models/families/yolo/yolo.h"

namespace boxcar::yolo {

Family family() {
  return {
      .name = "YOLO",
      .described_by = "modules",
      .averaged_key = "ema",
      .settings = {"modules", "box_nms_thresh", "interpolation", "size_divisible"},
      .background_label = BackgroundLabel::kLeftOut,
      .build = build,
      .is_pickled_model = is_pickled_model,
      .read_pickled = read_pickled,
  };
}

}  // namespace boxcar::yolo
