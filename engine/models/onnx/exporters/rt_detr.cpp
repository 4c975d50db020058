// The authors' own exports of RT-DETR, and of D-FINE and DEIM, which share its code. The graph
// picks the best queries, and scales their boxes to its second input.

#include "engine/models/onnx/exporters/exporters.h"

namespace boxcar {

std::optional<Finding> recognise_rt_detr(const Export& file) {
  if (!file.has_input("orig_target_sizes") || !file.has_outputs({"labels", "boxes", "scores"})) {
    return std::nullopt;
  }
  Finding finding{"rt_detr",
                  "boxes",
                  {{"output_names", Datum::strings({"boxes", "scores", "labels"})}},
                  {{"resize", "stretch"},
                   {"fixed_size", Datum::numbers({640, 640})},
                   {"box_score_thresh", 0.5}}};
  // DEIMv2 normalises for this backbone alone, so the user is asked.
  if (!file.has_weight("dinov3")) {
    finding.assumed.insert(finding.assumed.end(), {{"image_mean", 0}, {"image_std", 1}});
  }
  return finding;
}

}  // namespace boxcar
