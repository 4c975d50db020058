#include <algorithm>

#include "engine/formats/pytorch/modules.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/parts/pickled/torchvision_layers.h"
#include "engine/models/parts/pickled/torchvision_reader.h"

namespace boxcar::faster_rcnn {
namespace {

/// Before torchvision 0.13 (`is_old`), the head had its ReLU in its code.
void expect_rpn(const PickledLayer& rpn, bool is_old, const Settings& found) {
  rpn.expect({"RegionProposalNetwork"});
  rpn.expect_value("min_size", 1e-3);
  expect_box_coder(rpn.member("box_coder"));
  rpn.member("box_coder").expect_value("weights", 1);
  expect_anchors_as_stated(rpn["anchor_generator"], found);

  const PickledLayer head = rpn["head"];
  head.expect({"RPNHead"});
  if (is_old && head["conv"].is({"Conv2d"})) {
    head["conv"].expect_conv();
  } else {
    head["conv"].expect({"Sequential"});
    for (const PickledLayer& block : head["conv"].steps()) block.expect_conv_norm("ReLU");
  }
  head["cls_logits"].expect_conv();
  head["bbox_pred"].expect_conv();
}

void expect_box_head(const PickledLayer& head) {
  head.expect({"TwoMLPHead", "FastRCNNConvFCHead", "Sequential"});
  if (head.is({"TwoMLPHead"})) {
    head["fc6"].expect({"Linear"});
    return head["fc7"].expect({"Linear"});
  }
  const std::vector<PickledLayer> steps = head.steps();
  size_t i = 0;
  for (; i < steps.size() && !steps[i].is({"Flatten"}); ++i) steps[i].expect_conv_norm("ReLU");
  for (++i; i < steps.size(); i += 2) {
    steps[i].expect({"Linear"});
    if (i + 1 == steps.size()) head.refuse("it lacks its last ReLU");
    steps[i + 1].expect({"ReLU"});
  }
}

void expect_stock_layers(const PickledLayer& model, const Settings& found) {
  model.expect({"FasterRCNN", "MaskRCNN", "KeypointRCNN", "GeneralizedRCNN"});
  model["transform"].expect({"GeneralizedRCNNTransform"});
  expect_backbone_with_fpn(model["backbone"], found);
  expect_rpn(model["rpn"], model["backbone"]["fpn"]["inner_blocks"]["0"].is({"Conv2d"}), found);

  const PickledLayer heads = model["roi_heads"];
  heads.expect({"RoIHeads"});
  expect_box_coder(heads.member("box_coder"));
  heads["box_roi_pool"].expect({"MultiScaleRoIAlign"});
  expect_box_head(heads["box_head"]);
  heads["box_predictor"].expect({"FastRCNNPredictor"});
  heads["box_predictor"]["cls_score"].expect({"Linear"});
  heads["box_predictor"]["bbox_pred"].expect({"Linear"});
}

/// The setting names levels by position, as torchvision's builders do; a backbone made by hand
/// can call them anything.
void read_pooled_levels(const Pickled& model, const Pickled& wanted, TorchvisionReader& reader) {
  const auto text = [](const Pickled& name) {
    return name.is_int() ? std::to_string(name.integer) : name.text.substr(0, 100);
  };
  std::map<std::string, std::string> positions;
  const Pickled& stages = submodule(model, "backbone.body").attribute("_modules");
  for (size_t i = 0; i < std::min<size_t>(stages.entries(), 256); ++i) {
    const Pickled& name =
        submodule(model, "backbone.body").attribute("return_layers")[stages.key(i).text];
    if (!name.is_none()) positions.emplace(text(name), std::to_string(positions.size()));
  }
  if (positions.empty() || wanted.items.size() > 64) return reader.copy("featmap_names", wanted);
  positions.emplace("pool", "pool");
  std::vector<std::string> names;  // torchvision passes over names that no level has.
  for (const Pickled* name : wanted.items) {
    const auto found = positions.find(text(*name));
    if (found != positions.end()) names.push_back(found->second);
  }
  reader.set("featmap_names", Datum::strings(names));
}

// The last arguments are what torchvision did before it had the attribute.
void read_heads(const Pickled& model, TorchvisionReader& reader) {
  const Pickled& rpn = submodule(model, "rpn");
  reader.read_anchors(submodule(rpn, "anchor_generator"));
  reader.copy("rpn_pre_nms_top_n_test", rpn.attribute("_pre_nms_top_n")["testing"]);
  reader.copy("rpn_post_nms_top_n_test", rpn.attribute("_post_nms_top_n")["testing"]);
  reader.copy("rpn_nms_thresh", rpn.attribute("nms_thresh"));
  reader.copy_or("rpn_score_thresh", rpn.attribute("score_thresh"), Datum::number(0));

  const Pickled& heads = submodule(model, "roi_heads");
  const Pickled& pool = submodule(heads, "box_roi_pool");
  require_stock(either_of_pair(pool, "output_size") > 0, "roi_heads.box_roi_pool");
  reader.copy("sampling_ratio", pool.attribute("sampling_ratio"));
  const Pickled& mapper = pool.attribute("map_levels");  // Made on the first image, and kept.
  const bool mapped = !mapper.is_none();
  reader.copy_or("canonical_scale",
                 mapped ? mapper.attribute("s0") : pool.attribute("canonical_scale"),
                 Datum::number(224));
  reader.copy_or("canonical_level",
                 mapped ? mapper.attribute("lvl0") : pool.attribute("canonical_level"),
                 Datum::number(4));
  reader.copy("bbox_reg_weights", heads.attribute("box_coder").attribute("weights"));
  reader.copy("box_score_thresh", heads.attribute("score_thresh"));
  reader.copy("box_nms_thresh", heads.attribute("nms_thresh"));
  reader.copy("box_detections_per_img", heads.attribute("detections_per_img"));

  read_pooled_levels(model, pool.attribute("featmap_names"), reader);
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  TorchvisionReader reader(model, file, checkpoint);
  reader.read_transform();
  read_heads(model, reader);
  reader.read_backbone();
  expect_stock_layers({model, file, "torchvision's"}, checkpoint.settings);
  reader.require_unread_among(given);
}

}  // namespace boxcar::faster_rcnn
