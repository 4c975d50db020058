#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/formats/pytorch/modules.h"
#include "engine/models/families/faster_rcnn/faster_rcnn.h"
#include "engine/models/parts/pickled/torchvision_layers.h"
#include "engine/models/parts/pickled/torchvision_reader.h"
#include "engine/models/parts/rcnn_details.h"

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
void read_pooled_levels(const Pickled& model, const Pickled& wanted, const std::string& key,
                        TorchvisionReader& reader) {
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
  if (positions.empty() || wanted.items.size() > 64) return reader.copy(key, wanted);
  positions.emplace("pool", "pool");
  std::vector<std::string> names;  // torchvision passes over names that no level has.
  for (const Pickled* name : wanted.items) {
    const auto found = positions.find(text(*name));
    if (found != positions.end()) names.push_back(found->second);
  }
  reader.set(key, Datum::strings(names));
}

// The last arguments are what torchvision did before it had the attribute.
void read_pooler(const Pickled& model, const std::string& head, TorchvisionReader& reader) {
  const std::string path = cat("roi_heads.", head, "_roi_pool");
  const std::string prefix = head == "box" ? "" : head + "_";
  const Pickled& pool = submodule(model, path);
  const int64_t side = either_of_pair(pool, "output_size");
  require_stock(side > 0, path);
  // The box head's weights show its own.
  if (head != "box")
    reader.set(prefix + "pooler_resolution", Datum::number(static_cast<double>(side)));
  reader.copy(prefix + "sampling_ratio", pool.attribute("sampling_ratio"));
  const Pickled& mapper = pool.attribute("map_levels");  // Made on the first image, and kept.
  const bool mapped = !mapper.is_none();
  reader.copy_or(prefix + "canonical_scale",
                 mapped ? mapper.attribute("s0") : pool.attribute("canonical_scale"),
                 Datum::number(224));
  reader.copy_or(prefix + "canonical_level",
                 mapped ? mapper.attribute("lvl0") : pool.attribute("canonical_level"),
                 Datum::number(4));
  read_pooled_levels(model, pool.attribute("featmap_names"), prefix + "featmap_names", reader);
}

void read_heads(const Pickled& model, TorchvisionReader& reader) {
  const Pickled& rpn = submodule(model, "rpn");
  reader.read_anchors(submodule(rpn, "anchor_generator"));
  reader.copy("rpn_pre_nms_top_n_test", rpn.attribute("_pre_nms_top_n")["testing"]);
  reader.copy("rpn_post_nms_top_n_test", rpn.attribute("_post_nms_top_n")["testing"]);
  reader.copy("rpn_nms_thresh", rpn.attribute("nms_thresh"));
  reader.copy_or("rpn_score_thresh", rpn.attribute("score_thresh"), Datum::number(0));

  const Pickled& heads = submodule(model, "roi_heads");
  read_pooler(model, "box", reader);
  reader.copy("bbox_reg_weights", heads.attribute("box_coder").attribute("weights"));
  reader.copy("box_score_thresh", heads.attribute("score_thresh"));
  reader.copy("box_nms_thresh", heads.attribute("nms_thresh"));
  reader.copy("box_detections_per_img", heads.attribute("detections_per_img"));
}

void expect_upsampling(const PickledLayer& layer, int padding) {
  layer.expect({"ConvTranspose2d"});
  layer.expect_value("stride", 2);
  layer.expect_value("padding", padding);
  layer.expect_value("output_padding", 0);
  layer.expect_value("dilation", 1);
  layer.expect_value("groups", 1);
}

/// Convolutions that stand alone, each before its ReLU.
void expect_convolutions(const PickledLayer& head, int dilation) {
  const std::vector<PickledLayer> steps = head.steps();
  for (size_t i = 0; i < steps.size(); i += 2) {
    steps[i].expect_conv(1, dilation);
    if (i + 1 == steps.size()) head.refuse("it lacks its last ReLU");
    steps[i + 1].expect({"ReLU"});
  }
}

void read_mask_head(const PickledLayer& heads, TorchvisionReader& reader) {
  const PickledLayer head = heads["mask_head"];
  head.expect({"MaskRCNNHeads", "Sequential"});
  const std::vector<PickledLayer> blocks = head.steps();
  const bool is_old = !blocks.empty() && blocks[0].is({"Conv2d"});
  int dilation = 1;
  if (!blocks.empty()) {
    const int64_t first =
        either_of_pair((is_old ? blocks[0] : blocks[0]["0"]).object(), "dilation");
    dilation = static_cast<int>(std::clamp<int64_t>(first, 1, 64));
  }
  reader.set("mask_dilation", Datum::number(dilation));
  if (is_old) {
    expect_convolutions(head, dilation);
  } else {
    for (const PickledLayer& block : blocks) block.expect_conv_norm("ReLU", 1, dilation);
  }

  const PickledLayer predictor = heads["mask_predictor"];
  predictor.expect({"MaskRCNNPredictor", "Sequential"});
  predictor.expect_steps({"conv5_mask", "relu", "mask_fcn_logits"});
  expect_upsampling(predictor["conv5_mask"], 0);
  predictor["relu"].expect({"ReLU"});
  predictor["mask_fcn_logits"].expect_conv();
}

void expect_keypoint_head(const PickledLayer& heads) {
  heads["keypoint_head"].expect({"KeypointRCNNHeads", "Sequential"});
  expect_convolutions(heads["keypoint_head"], 1);
  const PickledLayer predictor = heads["keypoint_predictor"];
  predictor.expect({"KeypointRCNNPredictor"});
  predictor.expect_value("up_scale", 2);
  expect_upsampling(predictor["kps_score_lowres"], 1);
}

/// RoIHeads runs the mask head or the keypoint head only if it has all three of its modules.
void read_other_head(const PickledLayer& model, const std::string& head,
                     TorchvisionReader& reader) {
  const PickledLayer heads = model["roi_heads"];
  const PickledLayer pool = heads[head + "_roi_pool"];
  const std::array present = {pool.exists(), heads[head + "_head"].exists(),
                              heads[head + "_predictor"].exists()};
  if (std::ranges::count(present, true) == 0) return;
  if (std::ranges::count(present, false) > 0)
    return reader.set(head + "_on", Datum::boolean(false));
  try {
    pool.expect({"MultiScaleRoIAlign"});
    read_pooler(model.object(), head, reader);
    head == "mask" ? read_mask_head(heads, reader) : expect_keypoint_head(heads);
  } catch (const Error& error) {
    fail(error.code(), error.what(), or_without(head));
  }
}

}  // namespace

void read_pickled(const Pickled& model, TorchFile& file, const Settings& given,
                  Checkpoint& checkpoint) {
  TorchvisionReader reader(model, file, checkpoint);
  reader.read_transform();
  read_heads(model, reader);
  reader.read_backbone();
  const PickledLayer layers(model, file, "torchvision's");
  expect_stock_layers(layers, checkpoint.settings);
  for (const char* head : {"mask", "keypoint"}) {
    if (wants_head(given, head)) read_other_head(layers, head, reader);
  }
  reader.require_unread_among(given);
}

}  // namespace boxcar::faster_rcnn
