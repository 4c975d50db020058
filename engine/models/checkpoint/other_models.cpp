#include "engine/models/checkpoint/other_models.h"

#include <algorithm>
#include <string_view>

#include "engine/base/error.h"
#include "engine/models/families/family.h"

namespace boxcar {
namespace {

constexpr std::string_view kWholeYolo =
    "a state dict does not say how its layers are joined, so give Boxcar the best.pt that training "
    "wrote, or the file from model.save(PATH)";
constexpr std::string_view kNoRoute = "there is no export of it that Boxcar is known to serve";

struct OtherModel {
  /// Its weights have all of these in their names, each as whole dotted parts.
  std::vector<std::string_view> signs;
  std::string_view what;
  std::string_view route;
};

/// The first that fits counts, so a special case stands before the general one.
std::vector<OtherModel> other_models() {
  return {
      {{"model.0", "anchors", "m.0.weight"}, "a YOLOv5 or a YOLO derived from it", kWholeYolo},
      {{"model.0", "dec_score_head"}, "Ultralytics' RT-DETR", kWholeYolo},
      {{"model.0.conv"}, "an Ultralytics YOLO", kWholeYolo},
      {{"backbone", "bbox_head"},
       "an MMDetection model",
       "export it to ONNX with mmdeploy and --dump-info, and give Boxcar that folder "
       "(docs/onnx.md)"},
      {{"class_embed", "layers.0.attentions"}, "a detrex model other than DINO", kNoRoute},
      {{"head.cls_subnet"}, "detectron2's RetinaNet or FCOS", kNoRoute},
      {{"res2_0_branch2a_w"},
       "a Caffe2 model from the first Detectron",
       "if it is a Faster R-CNN with an FPN, load it with detectron2's DetectionCheckpointer and "
       "save it again"},
  };
}

}  // namespace

void refuse_other_model(const std::vector<std::string>& names) {
  const auto has = [&](std::string_view sign) {
    const std::string parts = cat('.', sign, '.');
    return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
      return ("." + name + ".").find(parts) != std::string::npos;
    });
  };
  for (const OtherModel& model : other_models()) {
    if (std::all_of(model.signs.begin(), model.signs.end(), has)) {
      fail(Code::kUnsupported, "these are the weights of ", model.what,
           model.route == kWholeYolo ? ", without the model; " : ", which Boxcar does not build; ",
           model.route);
    }
  }
  std::vector<std::string> quoted;
  quoted.reserve(names.size());
  for (const std::string& name : names) quoted.push_back(quote(name));
  std::vector<std::string> built;
  built.reserve(families().size());
  for (const Family& family : families()) built.emplace_back(family.name);
  fail(Code::kUnsupported, "these are not the weights of a model that Boxcar builds (", join(built),
       "); the file has ", names.empty() ? "no tensors" : join_some(quoted, 4),
       "; export any other model to ONNX (docs/onnx.md)");
}

}  // namespace boxcar
