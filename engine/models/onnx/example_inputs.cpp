#include "engine/models/onnx/example_inputs.h"

#include <algorithm>
#include <random>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error.h"
#include "engine/graph/inference.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {
namespace {

/// A guess is run several times while the model loads, so it has to be small.
constexpr int64_t kMostGuessedElements = int64_t{1} << 22U;

Shape parse_shape(const Datum& extents) {
  Shape shape;
  for (const Datum& extent : extents.as_list()) shape.push_back(extent.as_int(1, 1 << 24));
  return shape;
}

TensorType guess(const Port& port, const Datum* given, int64_t rows, int64_t side) {
  if (const Datum* shape = given != nullptr ? given->find(port.name) : nullptr) {
    return {port.dtype, parse_shape(*shape)};
  }
  require(port.shape.has_value(), "the input ", to_string(port), " declares no shape");
  Shape shape = *port.shape;
  const bool is_free = std::ranges::count(shape, kAny) > 0;
  if (!shape.empty() && shape[0] == kAny) shape[0] = rows;
  std::ranges::replace(shape, kAny, side);
  require(!is_free || side == 1 || element_count(shape) <= kMostGuessedElements, "the input ",
          to_string(port), " has many free axes");
  return {port.dtype, shape};
}

void adopt(OnnxModel& model, const Types& example) {
  model.set_example(example);
  std::vector<Known> inputs;
  for (const TensorType& type : example) inputs.push_back({type});
  const std::vector<Known> values = infer_values(model.graph, std::move(inputs), compute_on_host);
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (!model.inputs[i].shape) model.inputs[i].shape = Shape(example[i].rank(), kAny);
  }
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const std::optional<TensorType>& type = values[model.graph.outputs[i]].type;
    if (!model.outputs[i].shape) model.outputs[i].shape = Shape(type ? type->rank() : 1, kAny);
  }
}

}  // namespace

Types choose_example(OnnxModel& model, const Datum* given) {
  if (given != nullptr) {
    for (const std::string& name : with_context("example_shapes", [&] { return given->keys(); })) {
      require(std::ranges::count(model.inputs, name, &Port::name) > 0,
              "example_shapes: there is no input ", quote(name), "; the graph takes ",
              to_string(model.inputs));
    }
  }
  std::optional<Error> first;
  // Two rows first, since an axis of one can pass for a broadcast.
  for (const int64_t rows : {2, 1}) {
    for (const int64_t side : {64, 224, 32, 8, 3, 1}) {
      try {
        Types example;
        for (const Port& port : model.inputs) example.push_back(guess(port, given, rows, side));
        adopt(model, example);
        return example;
      } catch (const Error& error) {
        if (!first) first = error;
      }
    }
  }
  fail(first->code(), "Boxcar found no input shapes that the graph takes (", first->what(),
       "); give some in model.yaml, as `example_shapes: {NAME: [1, 3, 224, 224]}`");
}

std::vector<Tensor> made_up_tensors(const Types& types, Spread spread, int variant) {
  std::mt19937 random(variant);
  const bool wide = spread == Spread::kWide;
  std::uniform_real_distribution<double> real(wide ? 3 * variant - 4 : 0,
                                              wide ? 4 * variant - 1 : variant + 1);
  std::uniform_int_distribution<int> whole(wide ? 20 * variant : 0, wide ? 60 * variant + 10 : 1);
  std::vector<Tensor> tensors;
  for (const TensorType& type : types) {
    const Tensor& tensor = tensors.emplace_back(type);
    visit_dtype(type.dtype, [&]<class T>(T) {
      for (T& value : tensor.values<T>()) {
        const int number = type.dtype == DType::kBool ? whole(random) % 2 : whole(random);
        value = static_cast<T>(std::is_floating_point_v<T> ? real(random) : number);
      }
    });
  }
  return tensors;
}

}  // namespace boxcar
