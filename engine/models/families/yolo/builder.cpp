#include <algorithm>

#include "engine/base/arithmetic.h"
#include "engine/models/families/yolo/heads.h"
#include "engine/models/families/yolo/yolo.h"

namespace boxcar::yolo {
namespace {

struct Head {
  std::string_view kind;
  const char* architecture;
  BuildHead* build;
};

constexpr std::array kHeads = {
    Head{"Detect", "yolo_detect", build_anchor_free_head},
    Head{"v10Detect", "yolo_detect", build_anchor_free_head},
    Head{"Segment", "yolo_segment", build_anchor_free_head},
    Head{"Segment26", "yolo_segment", build_anchor_free_head},
    Head{"Pose", "yolo_pose", build_anchor_free_head},
    Head{"Pose26", "yolo_pose", build_anchor_free_head},
    Head{"OBB", "yolo_obb", build_anchor_free_head},
    Head{"OBB26", "yolo_obb", build_anchor_free_head},
    Head{"Classify", "yolo_classify", build_classifier},
    Head{"RTDETRDecoder", "yolo_rt_detr", build_query_head},
    Head{"v5.Detect", "yolov5_detect", build_anchored_head},
    Head{"v5.Segment", "yolov5_segment", build_anchored_head},
};

const Head& find_head(const Module& last) {
  const std::string& kind = last.kind();
  const auto* found = std::ranges::find(kHeads, kind, &Head::kind);
  if (found != kHeads.end()) return *found;
  if (kind == "Depth" || kind == "SemanticSegment") {
    fail(Code::kUnsupported, "its task is ",
         kind == "Depth" ? "depth estimation" : "semantic segmentation",
         ", and Boxcar serves detection, instance segmentation, pose, rotated boxes and "
         "classification; export it to ONNX, and serve that with `output_form: tensors`");
  }
  last.refuse(kind == "WorldDetect" || kind.starts_with("YOLOE")
                  ? "finds objects by a prompt, which Boxcar does not take"
                  : "is not a head that Boxcar knows");
}

std::vector<float> all_strides(const Module& head) {
  const Datum& strides = head.attribute("stride");
  return with_context(quote(head.name() + ".stride"), [&] { return parse_positives(strides); });
}

/// What a layer gives: one map, or for a few classes a list of them.
using Result = ValueIds;

ValueId only_map(const Module& layer, const Result& result) {
  if (result.size() != 1) layer.refuse("is given a list, where it takes one map");
  return result[0];
}

ValueIds one_map_each(const Module& layer, const std::vector<Result>& sources) {
  ValueIds maps;
  maps.reserve(sources.size());
  for (const Result& source : sources) maps.push_back(only_map(layer, source));
  return maps;
}

/// An index as Python takes it, from the end if it is negative.
template <class Item>
const Item& item_at(const std::vector<Item>& items, const Datum& index) {
  const int64_t place = index.as_int(-std::ssize(items), std::ssize(items) - 1);
  return items[place < 0 ? place + std::ssize(items) : place];
}

/// The results that a layer's `f` names. The first layer reads the image.
std::vector<Result> sources_of(const Module& layer, const std::vector<Result>& earlier,
                               ValueId images) {
  const Datum& from = layer.attribute("f");
  std::vector<Result> sources;
  for (const Datum& index : from.is_list() ? from.as_list() : std::vector{from})
    sources.push_back(earlier.empty() ? Result{images} : item_at(earlier, index));
  require(!sources.empty(), "it reads no other layer");
  return sources;
}

/// YOLOv9's way from one backbone to the next: a convolution whose result is cut into pieces.
Result cut_into_pieces(Module& layer, ValueId x) {
  x = layer["conv"](x);
  Result pieces;
  int64_t first = 0;
  for (const Datum& width : layer.attribute("c2s").as_list()) {
    const int64_t count = width.as_int(1, layer.channels(x));
    pieces.push_back(layer.slice(x, 1, first, first + count));
    first += count;
  }
  return pieces;
}

/// The last source, plus a piece of each of the others at its size.
ValueId add_pieces(Module& layer, const std::vector<Result>& sources) {
  const std::vector<Datum>& chosen = layer.attribute("idx").as_list();
  if (chosen.size() + 1 < sources.size()) layer.refuse("does not say which pieces it adds");
  const ValueId last = only_map(layer, sources.back());
  ValueId sum = last;
  for (size_t i = 0; i + 1 < sources.size(); ++i)
    sum = layer.sum(sum, layer.node(ResizeNearest{}, {item_at(sources[i], chosen[i]), last}));
  return sum;
}

/// A torchvision backbone, which may give its input and then each of its layers' results.
Result run_torchvision(Module& layer, ValueId x) {
  if (!layer.flag("split")) return {layer["m"](x)};
  Result all = {x};
  for (Module* stage : layer["m"].children()) all.push_back((*stage)(all.back()));
  return all;
}

Result run_layer(Module& layer, const std::vector<Result>& sources) {
  const std::string& kind = layer.kind();
  if (kind == "Concat")
    return {layer.node(Concat{layer.integer("d", 1, 3)}, one_map_each(layer, sources))};
  if (kind == "CBFuse") return {add_pieces(layer, sources)};
  if (kind == "Index") {
    return {item_at(sources.size() == 1 ? sources[0] : one_map_each(layer, sources),
                    layer.attribute("index"))};
  }
  if (sources.size() != 1) layer.refuse("is not a layer that Boxcar knows to take several maps");
  const ValueId x = only_map(layer, sources[0]);
  if (kind == "CBLinear") return cut_into_pieces(layer, x);
  return kind == "TorchVision" ? run_torchvision(layer, x) : Result{layer(x)};
}

/// The images with as many channels as the model takes. The preprocessing always makes three.
ValueId take_channels(Module& model, ValueId images, InputSpec& input) {
  const int channels = model.integer("channels");
  if (channels == 3) return images;
  require(channels == 1 || channels == 4, "it takes ", channels,
          " channels, and Boxcar serves images of one, three or four; export it to ONNX, and serve "
          "that with `output_form: tensors`");
  (channels == 1 ? input.grey : input.four_channels) = true;
  if (channels == 1) return model.slice(images, 1, 0, 1);
  const ValueId fourth = model.nn.graph.input("fourth_channel", f32(model.nn.graph.shape(images)));
  return model.concat({images, model.slice(fourth, 1, 0, 1)});
}

Datum torchvision_step(const char* name, std::vector<std::string> keys, std::vector<Datum> values) {
  return Datum::map({name}, {Datum::map(std::move(keys), std::move(values))});
}

void read_classifier_input(SettingsReader& settings, Size size, InputSpec& input) {
  input.framework = InputSpec::Framework::kTransformers;
  const Datum both =
      Datum::numbers({static_cast<double>(size.height), static_cast<double>(size.width)});
  // The older classifiers cut out the largest square first, and resize that with OpenCV.
  const bool crops_first = input.interpolation == "opencv-linear";
  const Datum resize =
      torchvision_step("resize", {"size", "interpolation"},
                       {size.height == size.width ? Datum::number(size.height) : both,
                        Datum::string(input.interpolation)});
  const Datum crop =
      torchvision_step("center_crop", {"size"}, {crops_first ? Datum::string("square") : both});
  settings.fall_back("transforms", crops_first ? Datum::list({crop}) : Datum::list({resize, crop}));
}

void read_preprocessing(const Module& model, const Module& head, SettingsReader& settings,
                        InputSpec& input) {
  const bool classifies = head.kind() == "Classify";
  const bool stretches = head.kind() == "RTDETRDecoder";
  const bool is_yolov5 = model.kind().starts_with("v5.") || head.kind().starts_with("v5.");
  int stride = is_yolov5 ? 1 : 32;
  if (!classifies && !stretches) {
    const std::vector<float> strides = all_strides(head);
    stride = std::max(stride, static_cast<int>(std::ranges::max(strides)));
  }
  require(stride <= 1024, "its largest stride is ", stride);
  Size size = *settings.size("fixed_size");
  size = {static_cast<int>(round_up(size.height, stride)),
          static_cast<int>(round_up(size.width, stride))};
  settings.replace(
      "fixed_size",
      Datum::numbers({static_cast<double>(size.width), static_cast<double>(size.height)}),
      settings.source("fixed_size"));

  settings.fall_back("image_mean", Datum::number(0));
  settings.fall_back("image_std", Datum::number(1));
  if (input.four_channels) {  // Ultralytics gives the network what OpenCV reads, unchanged.
    settings.fall_back("channel_order", Datum::string("bgr"));
    settings.fall_back("exif_orientation", Datum::string("ignore"));
  }
  input.interpolation =
      settings.read("interpolation",
                    Datum::string(classifies && !is_yolov5 ? "pillow-bilinear" : "opencv-linear"),
                    [](const Datum& value) { return value.as_string(); });
  if (classifies) {
    require(!settings.has("size_divisible"),
            "size_divisible: a classifier pads nothing; remove it");
    return read_classifier_input(settings, size, input);
  }
  if (stretches) {
    require(!settings.has("size_divisible"), "size_divisible: RT-DETR pads nothing; remove it");
    input.framework = InputSpec::Framework::kTransformers;
    return;
  }
  input.framework = InputSpec::Framework::kLetterbox;
  input.size_divisible = settings.integer("size_divisible", stride, 1, 1024);
  require(input.size_divisible == 1 || input.size_divisible % stride == 0,
          "size_divisible: expected a multiple of ", stride, ", or 1 to pad to all of fixed_size");
  input.yolov5_letterbox = is_yolov5;
}

}  // namespace

std::vector<float> read_strides(const Module& head, size_t maps) {
  std::vector<float> strides = all_strides(head);
  if (strides.size() != maps) head.refuse("does not have a stride for each map");
  return strides;
}

Network build(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
              DetectorInfo& info) {
  const Datum modules = settings.read("modules", {}, [](const Datum& value) { return value; });
  settings.forget("modules");  // Nobody wants it listed among the settings.
  Module model = Module::root(nn, modules);
  const std::vector<Module*> layers = model["model"].children();
  require(layers.size() > 1, "it has no layers before its head");
  Module& last = *layers.back();
  const Head& head = find_head(last);
  info.architecture = head.architecture;
  check_architecture(settings, {info.architecture});
  require(!settings.is_given("batch_norm_eps"),
          "batch_norm_eps: each batch norm's own is in the file; remove it");
  settings.forget("batch_norm_eps");
  info.takes_any_size = false;
  info.evaluation_threshold = 0.001F;

  // The file says that Ultralytics or YOLOv5 made it, so their defaults are no guess.
  settings.fall_back("fixed_size", Datum::numbers({640, 640}));
  SettingsReader stock = settings.with_defaults(Source::kFound);
  const ValueId images = take_channels(model, inputs.images, info.input);
  read_preprocessing(model, last, stock, info.input);

  std::vector<Result> results;
  ValueIds maps;
  for (Module* layer : layers) {
    with_context(cat("layer ", results.size()), [&] {
      const std::vector<Result> sources = sources_of(*layer, results, images);
      if (layer != &last) return results.push_back(run_layer(*layer, sources));
      maps = one_map_each(last, sources);
    });
  }
  Network network = with_context(cat("layer ", results.size()), [&] {
    return head.build(last, maps, {stock, inputs, info});
  });
  model.refuse_unused();
  network.stages.features = maps;
  return network;
}

}  // namespace boxcar::yolo
