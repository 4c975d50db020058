// D-FINE's decoder. Its first layer fixes a box, and every layer adds to the logits of how far
// each side lies from that box's.

#include <cmath>

#include "engine/models/families/rt_detr/decoder.h"
#include "engine/models/parts/graph_tail.h"
#include "engine/models/parts/transformer.h"

namespace boxcar::rt_detr {
namespace {

constexpr float kLargestPosition = 10;

/// The distance that each bin stands for, as a share of the first box's side. They are closest
/// together around zero.
std::vector<float> bin_distances(Weights& weights, int64_t bins) {
  const auto number = [&](const char* name) {
    return std::abs(static_cast<double>(weights.take(name, 1).as<float>()[0]));
  };
  const double scale = number("model.decoder.reg_scale");
  const double bound = number("model.decoder.up") * scale;
  require(scale > 0, "its reg_scale is 0; try another checkpoint");
  require(bins > 3 && bins % 2 == 1, "its box heads have ", bins,
          " bins for each side, where D-FINE has an odd number from 5");
  const int64_t middle = bins / 2;
  const double step = std::pow(bound + 1, 1 / static_cast<double>(middle - 1));
  std::vector<float> distances(bins);
  for (int64_t i = 1; i <= middle; ++i) {
    const double distance = i < middle ? std::pow(step, static_cast<double>(i)) - 1 : 2 * bound;
    distances[middle + i] = static_cast<float>(distance / scale);
    distances[middle - i] = -distances[middle + i];
  }
  return distances;
}

/// The box whose sides lie beyond those of `first` by the means of `shares` [N, Q, 4, bins].
ValueId moved_box(GraphTail& tail, ValueId first, ValueId shares, ValueId distances) {
  const ValueId means = tail.node(Reduce{.keep_axes = false},
                                  {tail.node(Mul{}, {shares, distances}), tail.list({3})});
  const ValueId before = tail.cut(means, 2, 0, 2);
  const ValueId after = tail.cut(means, 2, 2, 2);
  const ValueId shift =
      tail.node(Mul{}, {tail.node(Binary{Binary::Kind::kSub}, {after, before}), tail.scalar(0.5F)});
  const ValueId moves = tail.node(Concat{2}, {shift, tail.node(Add{}, {before, after})});
  const ValueId sides = tail.cut(first, 2, 2, 2);
  return tail.node(Add{}, {first, tail.node(Mul{}, {moves, tail.node(Concat{2}, {sides, sides})})});
}

/// [N, Q, 1], from each side's largest shares and their mean.
ValueId quality_of(Layers& nn, const std::string& name, ValueId shares, Activation activation) {
  GraphBuilder& graph = nn.graph;
  GraphTail tail(graph.graph(), name);
  const int64_t largest = nn.weights.shape(name + ".reg_conf.layers.0.weight", 2)[1] / 4 - 1;
  const ValueId top = graph.nodes(name, TopK{}, {shares, tail.list({largest})})[0];
  const ValueId mean = graph.node(name, Reduce{Reduce::Kind::kMean}, {top, tail.list({3})});
  const ValueId both = graph.node(name, Concat{3}, {top, mean});
  const ValueId flat = graph.node(name, Reshape{}, {both, tail.list({0, 0, -1})});
  return mlp(nn, name + ".reg_conf", flat, activation);
}

}  // namespace

Queries refine_distributions(Layers& nn, const RefiningDecoder& decoder, const MapSequence& memory,
                             const std::string& quality) {
  GraphBuilder& graph = nn.graph;
  const Activation activation = decoder.head_activation;
  auto [x, boxes] = first_queries(nn, decoder, memory);
  ValueId first = 0;
  ValueId logits = 0;
  ValueId shares = 0;
  ValueId distances = 0;
  for (const RefiningDecoder::Step& step : decoder.steps) {
    const std::string& name = step.box_head;
    const bool is_first = &step == decoder.steps.data();
    GraphTail tail(graph.graph(), name);
    ValueId positions = mlp(nn, decoder.position_head, boxes, activation);
    for (const auto& [kind, limit] : {std::pair(Binary::Kind::kMin, kLargestPosition),
                                      std::pair(Binary::Kind::kMax, -kLargestPosition)}) {
      positions = graph.node(decoder.position_head, Binary{kind}, {positions, tail.scalar(limit)});
    }
    const ValueId earlier = x;
    x = deformable_decoder_layer(nn, step.layer, decoder.layer, x, positions, boxes, memory);

    const ValueId change = mlp(nn, name, is_first ? x : nn.add(name, x, earlier), activation);
    logits = is_first ? change : nn.add(name, change, logits);
    shares = graph.node(name, Softmax{},
                        {graph.node(name, Reshape{}, {logits, tail.list({0, 0, 4, -1})})});
    if (is_first) {
      const std::string head = "model.decoder.pre_bbox_head";
      first = refined_boxes(nn, head, boxes, mlp(nn, head, x, activation));
      const int64_t bins = graph.shape(shares)[3];
      distances = tail.floats({bins}, bin_distances(nn.weights, bins));
    }
    boxes = moved_box(tail, first, shares, distances);
    graph.state_type(boxes, graph.shape(first));
  }
  const ValueId scores = nn.linear(decoder.classifier, x);
  return {graph.node(quality, Add{}, {scores, quality_of(nn, quality, shares, activation)}), boxes};
}

}  // namespace boxcar::rt_detr
