#include "engine/models/onnx/onnx_head.h"

#include "engine/base/text.h"

namespace boxcar {
namespace {

/// Adds nodes whose types are left to the passes, as an imported graph's are.
class Tail {
 public:
  Tail(Graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}

  ValueId input(std::string name, TensorType example) {
    graph_.values.push_back({std::move(name), std::move(example)});
    return graph_.inputs.emplace_back(graph_.values.size() - 1);
  }
  ValueId constant(Tensor tensor) { return graph_.add_constant(name_, std::move(tensor)); }

  ValueIds nodes(Op op, ValueIds inputs, int results) {
    Node node{name_, std::move(op), std::move(inputs)};
    for (int i = 0; i < results; ++i) {
      node.outputs.push_back(graph_.values.size());
      graph_.values.push_back({.name = cat(name_, ':', graph_.values.size()), .typed = false});
    }
    return graph_.nodes.emplace_back(std::move(node)).outputs;
  }
  ValueId node(Op op, ValueIds inputs) { return nodes(std::move(op), std::move(inputs), 1)[0]; }

  ValueId list(const Shape& values) { return constant(Tensor::list(values)); }
  ValueId cut(ValueId table, int64_t axis, int64_t first, int64_t count) {
    return node(Slice{}, {table, list({first}), list({first + count}), list({axis}), list({})});
  }

 private:
  Graph& graph_;
  std::string name_;
};

}  // namespace

void OnnxHead::append_to(Graph& graph, int64_t images) const {
  using Scoring = SelectBoxes::Scoring;
  Tail tail(graph, "output_form " + form_names()[static_cast<size_t>(form)]);
  ValueIds given = graph.outputs;
  for (ValueId& id : given) {
    id = tail.node(Cast{}, {id});
    if (!batched) id = tail.node(Unsqueeze{}, {id, tail.list({0})});
  }
  const auto column = [&](ValueId list) { return tail.node(Unsqueeze{}, {list, tail.list({-1})}); };
  const auto scored = [&](Op how) {
    return scores_are_logits ? tail.node(std::move(how), {given[0]}) : given[0];
  };

  SelectBoxes select{.classes = classes,
                     .format = box_format,
                     .fractions = normalized_boxes,
                     .nms_threshold = nms_threshold,
                     .capacity = most};
  ValueIds tables;
  switch (form) {
    case Form::kBoxes:
      select.scoring = Scoring::kLabelled;
      tables = {given[0], column(given[1]), column(given[2])};
      break;
    case Form::kDetr:
      tables = {given[1], scored(Softmax{})};
      break;
    case Form::kRtDetr:
      select.scoring = Scoring::kEachClass;
      tables = {given[1], scored(Activate{Activation::kSigmoid})};
      break;
    case Form::kYolo:
      select.transposed = true;
      tables = {tail.cut(given[0], 1, 0, 4), tail.cut(given[0], 1, 4, classes)};
      break;
    case Form::kYoloV5:
      select.scoring = Scoring::kObjectness;
      tables = {tail.cut(given[0], 2, 0, 4), tail.cut(given[0], 2, 5, classes),
                tail.cut(given[0], 2, 4, 1)};
      break;
    case Form::kYoloEndToEnd:
      select.scoring = Scoring::kLabelled;
      tables = {tail.cut(given[0], 2, 0, 4), tail.cut(given[0], 2, 4, 1),
                tail.cut(given[0], 2, 5, 1)};
      break;
    case Form::kClassifier:
      // Each class has all that the network saw as its box.
      select.scoring = Scoring::kEachClass;
      tables = {tail.constant(Tensor::floats({1, 1, 4}, std::array{0.0F, 0.0F, 1.0F, 1.0F})),
                tail.node(Unsqueeze{}, {scored(Softmax{}), tail.list({1})})};
      break;
  }
  if (select.scoring == Scoring::kLabelled) select.classes = 1;
  const ValueId sizes = tail.input("sizes", i32({images, 2}));
  tables.insert(tables.begin(), {sizes, tail.input("thresholds", f32({images}))});
  graph.outputs = tail.nodes(select, tables, 4);
  if (agnostic_nms_threshold)
    graph.outputs = tail.nodes(NmsAcrossClasses{*agnostic_nms_threshold}, graph.outputs, 4);
}

}  // namespace boxcar
