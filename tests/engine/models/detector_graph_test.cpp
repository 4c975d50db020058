#include "engine/models/detector_graph.h"

#include "engine/models/parts/weights.h"
#include "tests/engine/models/tiny_models.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Given = std::vector<std::pair<std::string, Datum>>;

DetectorInfo build(const NamedTensors& weights, const Given& given = {}, bool strict = false) {
  Settings settings;
  for (const auto& [key, value] : given) settings.set(key, value, Source::kGiven);
  return build_detector_graph(weights, settings, strict).info;
}

auto building(const NamedTensors& weights, const Given& given = {}, bool strict = false) {
  return [=] { build(weights, given, strict); };
}

Source source_of(const DetectorInfo& info, const char* key) {
  return info.settings.all().at(key).source;
}

NamedTensors renamed(const NamedTensors& weights,
                     const std::function<std::string(std::string)>& rename) {
  NamedTensors result;
  for (const auto& [name, tensor] : weights) result[rename(name)] = tensor;
  return result;
}

class Architecture : public testing::Test {
 protected:
  NamedTensors weights = TinyModels::faster_rcnn();
};

TEST_F(Architecture, SaysWhereEachSettingCameFrom) {
  const DetectorInfo info = build(weights, {{"min_size", Datum::numbers({480, 640})}});
  EXPECT_EQ(info.architecture, "fasterrcnn_resnet10_fpn");
  EXPECT_EQ(info.input.min_size, 640);
  EXPECT_EQ(source_of(info, "min_size"), Source::kGiven);
  EXPECT_EQ(source_of(info, "returned_layers"), Source::kFound);
  EXPECT_EQ(source_of(info, "batch_norm_eps"), Source::kAssumed);
  EXPECT_THAT(info.labels, ElementsAre("0", "1", "2", "3"));
  EXPECT_THAT(info.warnings, ElementsAre());
}

TEST_F(Architecture, StrictAssumesNothingButTakesANamedBuildersDefaults) {
  EXPECT_THAT(building(weights, {}, true),
              FailsWith("refuses to assume anchor_sizes, aspect_ratios"));
  EXPECT_NO_THROW(
      build(weights, {{"architecture", Datum::string("fasterrcnn_resnet10_fpn")}}, true));
  EXPECT_THAT(building(weights, {{"architecture", Datum::string("fasterrcnn_resnet50_fpn")}}),
              FailsWith("the weights are those of fasterrcnn_resnet10_fpn"));
}

TEST_F(Architecture, ShapesUnlikeAStockModelsAskForTheirSettings) {
  weights = TinyModels::faster_rcnn(4);
  EXPECT_THAT(building(weights), FailsWith("set anchor_sizes and aspect_ratios"));
  EXPECT_NO_THROW(build(weights, {{"aspect_ratios", Datum::numbers({0.2, 0.5, 1, 2})}}));
  EXPECT_THAT(building(TinyModels::detr()), FailsWith("encoder_attention_heads"));
}

TEST_F(Architecture, AWrongSettingIsNamed) {
  const auto with = [&](const char* key, const Datum& value) {
    return building(weights, {{key, value}});
  };
  EXPECT_THAT(with("min_sise", Datum::number(1)), FailsWith("min_sise is not a setting"));
  EXPECT_THAT(with("box_nms_thresh", Datum::number(50)),
              FailsWith("box_nms_thresh: expected a number from 0 to 1"));
  EXPECT_THAT(with("anchor_sizes", Datum::numbers({32, 64})),
              FailsWith("anchor_sizes: the pyramid has 5 levels"));
  EXPECT_THAT(with("featmap_names", Datum::strings({"poll"})),
              FailsWith("its levels are 0, 1, 2, 3, pool"));
  EXPECT_THAT(with("image_std", Datum::numbers({1, 0, 1})),
              FailsWith("image_std: expected a number"));
  EXPECT_THAT(with("exif_orientation", Datum::boolean(true)), FailsWith("one of apply, ignore"));
  EXPECT_THAT(with("dilation", Datum::boolean(true)),
              FailsWith("not a setting of torchvision's Faster R-CNN"));
  EXPECT_THAT(with("batch_norm_eps", Datum::map({"neck"}, {Datum::number(0)})),
              FailsWith("no module 'neck'"));
  EXPECT_THAT(with("labels", Datum::strings({"a", "b", "c"})),
              FailsWith("starting with the background"));
}

TEST_F(Architecture, ClassesAreCocosOnlyWhenTheUserSaysSo) {
  const Given coco = {{"labels", Datum::string("coco")}};
  EXPECT_EQ(build(TinyModels::faster_rcnn(3, 91)).labels[13], "13");
  EXPECT_EQ(build(TinyModels::faster_rcnn(3, 91), coco).labels[13], "stop sign");
  EXPECT_EQ(build(TinyModels::faster_rcnn(3, 81), coco).labels[12], "stop sign");
  EXPECT_THAT(building(TinyModels::faster_rcnn(3, 80), coco), FailsWith("the model has 80"));
}

TEST_F(Architecture, EveryMissingWeightIsAnError) {
  const Given heads = {{"encoder_attention_heads", Datum::number(2)},
                       {"decoder_attention_heads", Datum::number(2)}};
  for (const auto& [whole, given] :
       {std::pair{weights, Given{}}, std::pair{TinyModels::detectron2(), Given{}},
        std::pair{TinyModels::detr(), heads}}) {
    for (const auto& entry : whole) {
      NamedTensors rest = whole;
      rest.erase(entry.first);
      EXPECT_THAT(building(rest, given), FailsWith(entry.first + " is missing"));
    }
  }
}

TEST_F(Architecture, AWeightThatIsNotFiniteOrHasAnotherShapeIsNamed) {
  weights["roi_heads.box_head.fc7.weight"] = Tensor::zeros({24, 23});
  EXPECT_THAT(building(weights),
              FailsWith("roi_heads.box_head.fc7 (Linear): its weight should be"));
  for (const float bad : {NAN, -INFINITY}) {
    weights["backbone.body.bn1.bias"].as<float>()[3] = bad;
    EXPECT_THAT(building(weights),
                FailsWith("'backbone.body.bn1.bias' holds a NaN or an infinity"));
  }
}

TEST_F(Architecture, AnUnusedWeightIsRefusedUnderItsNameInTheFile) {
  weights["roi_heads.depth_head.0.0.weight"] = Tensor::zeros({1});
  weights["backbone.body.bn1.num_batches_tracked"] = Tensor::zeros({});
  weights["criterion.empty_weight"] = Tensor::zeros({4});
  weights = renamed(weights, [](const std::string& name) { return "module." + name; });
  EXPECT_THAT(building(weights),
              FailsWith("no place for 'module.roi_heads.depth_head.0.0.weight', so"));
  EXPECT_NO_THROW(
      build(weights, {{"ignore_weights", Datum::strings({"module.roi_heads.depth_head"})}}));
}

TEST_F(Architecture, WrappersPrefixesComeOffInAnyOrder) {
  const int64_t parameters = build(weights).parameters;
  for (const std::string prefix :
       {"model.", "_orig_mod.module.", "model._orig_mod.", "net.detector."}) {
    const DetectorInfo info = build(renamed(weights, [&](const std::string& name) {
      return prefix + replaced(name, "backbone.", "backbone._orig_mod.");
    }));
    EXPECT_EQ(info.parameters, parameters);
    EXPECT_THAT(info.warnings, ElementsAre());
  }
}

TEST_F(Architecture, OfSeveralModelsOnlyThePlainOneIsTaken) {
  NamedTensors both = renamed(weights, [](const std::string& name) { return "ema." + name; });
  NamedTensors unclear = both;
  both.merge(renamed(weights, [](const std::string& name) { return "model." + name; }));
  EXPECT_THAT(build(both).warnings, ElementsAre(HasSubstr("--set weights_key='ema'")));
  unclear.merge(renamed(weights, [](const std::string& name) { return "teacher." + name; }));
  EXPECT_THAT(building(unclear), FailsWith("several models, under 'ema.', 'teacher.'"));
}

TEST_F(Architecture, AnotherKindOfModelIsRefused) {
  EXPECT_THAT(building({{"fc.weight", Tensor::zeros({1})}}), FailsWith("the file has 'fc.weight'"));
  const auto other = renamed(
      weights, [](const std::string& name) { return replaced(name, "body.", "body.features."); });
  EXPECT_THAT(building(other), FailsWith("backbone is not supported"));
}

}  // namespace
}  // namespace boxcar
