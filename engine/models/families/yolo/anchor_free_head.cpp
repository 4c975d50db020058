#include <numbers>

#include "engine/models/families/yolo/heads.h"
#include "engine/models/parts/box_head.h"
#include "engine/models/parts/cell_table.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar::yolo {
namespace {

/// One of a head's two sets of branches, on its maps.
class Branches {
 public:
  Branches(Module& head, ValueIds maps, bool one_to_one)
      : head(head),
        tail(head.nn.graph.graph(), head.name()),
        maps_(std::move(maps)),
        strides_(read_strides(head, maps_.size())),
        prefix_(one_to_one ? "one2one_" : "") {
    head.ignore(one_to_one ? "cv" : "one2one_");
    head.ignore(prefix_ + "cv4_sigma");
    head.ignore("flow_model");
  }

  /// Each of `maps` through its own layers of the branch.
  ValueIds run(const char* branch, ValueIds maps) {
    Module& list = head[prefix_ + branch];
    const std::vector<Module*> levels = list.children();
    if (levels.size() != maps.size()) list.refuse("does not have layers for each map");
    for (size_t i = 0; i < maps.size(); ++i) maps[i] = (*levels[i])(maps[i]);
    return maps;
  }
  ValueIds run(const char* branch) { return run(branch, maps_); }

  void expect_channels(const ValueIds& maps, int64_t channels) const {
    for (size_t i = 0; i < maps.size(); ++i) {
      Shape expected = head.nn.graph.shape(maps_[i]);
      expected[1] = channels;
      if (head.nn.graph.shape(maps[i]) != expected)
        head.refuse(cat("has a branch that does not give ", channels, " numbers for each cell"));
    }
  }

  /// [N, cells, columns], where each of `maps` has that many channels.
  ValueId table(const ValueIds& maps, int64_t columns) {
    expect_channels(maps, columns);
    const std::vector<int> producers = tail.graph().producers();
    for (size_t i = 0; i < passing_.size(); ++i)
      tail.graph().nodes[producers[maps[i]]].live_cells = LiveCells{passing_[i]};
    return flatten_maps(tail, maps, columns);
  }

  /// The tables that follow are read only in the cells where one of these scores passes.
  void keep_to_passing_cells(const ValueIds& scores, ValueId thresholds) {
    const ValueId least = tail.node(Reduce{Reduce::Kind::kMin}, {thresholds, tail.list({1})});
    const ValueId lowest = tail.node(Reshape{}, {least, tail.list({-1, 1, 1, 1})});
    passing_.reserve(scores.size());
    for (const ValueId map : scores) {
      const ValueId best = tail.node(Reduce{Reduce::Kind::kMax}, {map, tail.list({1})});
      passing_.push_back(tail.node(Compare{Compare::Kind::kGreater}, {best, lowest}));
    }
  }

  /// [cells, K]: each cell's stride, times the sum of its column, its row and 1, each weighted.
  ValueId in_pixels(const std::vector<float>& column, const std::vector<float>& row,
                    const std::vector<float>& one) {
    std::vector<CellRows> levels;
    levels.reserve(maps_.size());
    for (size_t i = 0; i < maps_.size(); ++i) {
      CellRows& level = levels.emplace_back(CellRows{maps_[i], column, row, one});
      for (auto* numbers : {&level.per_column, &level.per_row, &level.first}) {
        for (float& number : *numbers) number *= strides_[i];
      }
    }
    return cell_table(tail, levels);
  }
  ValueId strides(const std::vector<float>& factors) {
    const std::vector<float> zeros(factors.size());
    return in_pixels(zeros, zeros, factors);
  }

  Module& head;
  GraphTail tail;

 private:
  ValueIds maps_;
  ValueIds passing_;
  std::vector<float> strides_;
  std::string prefix_;
};

/// Fusing a model drops the branches that it does not predict with, or leaves them empty.
bool has_one_to_many(Module& head) {
  return head.has("cv2") && head["cv2"].has("0") && head["cv2"]["0"].kind() != "nn.Identity";
}

/// [N, cells, 4], in cells: to the left, the top, the right and the bottom.
ValueId distances(Branches& branches) {
  ValueIds maps = branches.run("cv2");
  Module& dfl = branches.head["dfl"];
  if (dfl.kind() == "nn.Identity") return branches.table(maps, 4);
  if (dfl.kind() != "DFL") dfl.refuse_class();
  // Each side has a logit for each of a few distances, and takes their mean.
  const ValueId bins = dfl.reshape(dfl["conv"].parameter("weight", 4), {-1});
  branches.expect_channels(maps, 4 * dfl.nn.graph.shape(bins)[0]);
  for (ValueId& map : maps) map = dfl.node(ExpectedValues{}, {map, bins});
  return branches.table(maps, 4);
}

ValueId corners(Branches& branches, ValueId sides) {
  GraphTail& tail = branches.tail;
  const ValueId reach = tail.node(Mul{}, {sides, branches.strides({-1, -1, 1, 1})});
  return tail.node(
      Add{}, {reach, branches.in_pixels({1, 0, 1, 0}, {0, 1, 0, 1}, {0.5F, 0.5F, 0.5F, 0.5F})});
}

/// [N, cells, 1], in radians.
ValueId angles(Branches& branches) {
  GraphTail& tail = branches.tail;
  const ValueId codes = branches.table(branches.run("cv4"), 1);
  if (branches.head.kind() == "OBB26") return codes;
  const ValueId turns = tail.node(Activate{Activation::kSigmoid}, {codes});
  return tail.node(Mul{}, {tail.node(Add{}, {turns, tail.scalar(-0.25F)}),
                           tail.scalar(std::numbers::pi_v<float>)});
}

/// The centre and the size of a box whose sides are measured along its own axes.
ValueId rotated_boxes(Branches& branches, ValueId sides, ValueId angle) {
  GraphTail& tail = branches.tail;
  const auto times = [&](ValueId a, ValueId b) { return tail.node(Mul{}, {a, b}); };
  const auto minus = [&](ValueId a, ValueId b) { return tail.node(Binary{}, {a, b}); };
  const ValueId before = tail.cut(sides, 2, 0, 2);
  const ValueId after = tail.cut(sides, 2, 2, 2);
  const ValueId shift = times(minus(after, before), tail.scalar(0.5F));
  const ValueId along = tail.cut(shift, 2, 0, 1);
  const ValueId across = tail.cut(shift, 2, 1, 1);
  const ValueId cosine = tail.node(Unary{Unary::Kind::kCos}, {angle});
  const ValueId sine = tail.node(Unary{Unary::Kind::kSin}, {angle});
  const ValueId in_cells =
      tail.node(Concat{2}, {minus(times(along, cosine), times(across, sine)),
                            tail.node(Add{}, {times(along, sine), times(across, cosine)}),
                            tail.node(Add{}, {before, after})});
  const ValueId scaled = times(in_cells, branches.strides({1, 1, 1, 1}));
  return tail.node(Add{},
                   {scaled, branches.in_pixels({1, 0, 0, 0}, {0, 1, 0, 0}, {0.5F, 0.5F, 0, 0})});
}

BuildDetails masks(Branches& branches, const ValueIds& maps) {
  Module& proto = branches.head["proto"];
  ValueId x = maps[0];
  if (proto.kind() == "Proto26") {
    proto.ignore("semseg");
    const std::vector<Module*> refiners = proto["feat_refine"].children();
    if (refiners.size() >= maps.size()) proto.refuse("has more layers than maps");
    for (size_t i = 0; i < refiners.size(); ++i)
      x = proto.sum(x, enlarge(proto, (*refiners[i])(maps[i + 1]), 2 << i));
    x = proto["feat_fuse"](x);
  }
  const ValueId prototypes = proto(x);
  const ValueId weights = branches.table(branches.run("cv4"), proto.channels(prototypes));
  return [=, tail = branches.tail](const ValueIds& detections) mutable {
    return DetailValues{.masks = surviving_rows(tail, weights, detections),
                        .prototypes = prototypes};
  };
}

BuildDetails keypoints(Branches& branches, DetailSpec& spec) {
  const auto [count, numbers] = branches.head.pair("kpt_shape");
  if (numbers != 2 && numbers != 3) branches.head.refuse("has keypoints that are not x and y");
  spec.keypoints = count;
  // YOLO26 measures from a cell's centre, and the others in half cells from its corner.
  const bool centred = branches.head.kind() == "Pose26";
  ValueIds maps = branches.run("cv4");
  if (centred) maps = branches.run("cv4_kpts", maps);
  const ValueId codes = branches.table(maps, int64_t{count} * numbers);
  const float start = centred ? 0.5F : 0;
  const ValueId cells =
      branches.in_pixels({1, 0, 0}, {0, 1, 0}, {start, start, centred ? 1.F : 2.F});

  return [=, shape = Shape{0, 0, count, numbers},
          tail = branches.tail](const ValueIds& detections) mutable {
    const ValueId own =
        tail.node(Reshape{}, {surviving_rows(tail, codes, detections), tail.list(shape)});
    const ValueId cell = tail.node(
        Reshape{},
        {tail.node(Gather{}, {cells, detections[kDetectionSources]}), tail.list({0, 0, 1, 3})});
    const ValueId reach = tail.node(Mul{}, {tail.cut(own, 3, 0, 2), tail.cut(cell, 3, 2, 1)});
    const ValueId places = tail.node(Add{}, {reach, tail.cut(cell, 3, 0, 2)});
    if (shape[3] == 2)
      return DetailValues{.keypoints =
                              keypoints_from_rows(tail, places, static_cast<int>(shape[2]), 2)};
    const ValueId scores = tail.node(Activate{Activation::kSigmoid}, {tail.cut(own, 3, 2, 1)});
    return DetailValues{.keypoints = tail.node(Concat{3}, {places, scores})};
  };
}

}  // namespace

Network build_anchor_free_head(Module& head, const ValueIds& maps, const HeadContext& context) {
  const auto& [settings, inputs, info] = context;
  const auto is_none = [](const Datum& value) { return value.as_string() == "none"; };
  const bool asks_for_no_nms = settings.optional("box_nms_thresh", is_none).value_or(false);
  const bool one_to_one = asks_for_no_nms || !has_one_to_many(head);
  require(!asks_for_no_nms || head.has("one2one_cv2"),
          "box_nms_thresh: the model has no head that works without NMS; give an IoU, or leave it "
          "out");
  require(
      !one_to_one || asks_for_no_nms || !settings.has("box_nms_thresh"),
      "box_nms_thresh: fusing has left the model only the head that needs no NMS; leave it out");
  Branches branches(head, maps, one_to_one);

  ValueIds scores = branches.run("cv3");
  const int64_t classes = head.channels(scores[0]);
  for (ValueId& map : scores) map = head.node(Activate{Activation::kSigmoid}, {map});
  BoxTables tables{.scores = branches.table(scores, classes)};
  branches.keep_to_passing_cells(scores, inputs.thresholds);

  info.score_threshold = settings.fraction("box_score_thresh", 0.25);
  info.max_detections = settings.integer("box_detections_per_img", 300, 1, kMostBoxes);
  BoxHead select{
      .classes = static_cast<int>(classes), .each_class = one_to_one, .most = info.max_detections};
  if (!one_to_one) select.nms_threshold = settings.fraction("box_nms_thresh", 0.7);

  Network network{.classes = classes};
  const ValueId sides = distances(branches);
  if (head.kind().starts_with("OBB")) {
    info.details.rotated_boxes = true;
    select.box_format = BoxFormat::kCxcywh;
    tables.angles = angles(branches);
    tables.boxes = rotated_boxes(branches, sides, *tables.angles);
    const ValueId both = branches.tail.node(Concat{2}, {tables.boxes, *tables.angles});
    network.details = [both, tail = branches.tail](const ValueIds& detections) mutable {
      return DetailValues{.rotated_boxes = surviving_rows(tail, both, detections)};
    };
  } else {
    tables.boxes = corners(branches, sides);
  }
  if (head.kind().starts_with("Segment")) {
    info.details.masks = MaskKind::kUltralytics;
    network.details = masks(branches, maps);
  } else if (head.kind().starts_with("Pose")) {
    network.details = keypoints(branches, info.details);
    if (info.details.keypoints == kCocoKeypoints) name_coco_keypoints(info.details);
  }
  network.detections = select.append(branches.tail, tables, inputs.sizes, inputs.thresholds);
  return network;
}

}  // namespace boxcar::yolo
