#include "engine/models/parts/layers.h"

namespace boxcar {
namespace {

constexpr double kUsualEpsilon = 1e-5;

}  // namespace

Layers::Layers(GraphBuilder& graph, Weights& weights, SettingsReader& settings)
    : graph(graph), weights(weights), knows_epsilon(settings.has("batch_norm_eps")) {
  settings.read("batch_norm_eps", Datum::number(kUsualEpsilon), [&](const Datum& value) {
    epsilons_[""] = static_cast<float>(value.is_map() ? kUsualEpsilon : value.as_number(0, 1));
    if (!value.is_map()) return;
    for (const std::string& module : value.keys()) {
      require(weights.has_prefix(module + "."), "the model has no module ", quote(module));
      epsilons_[module + "."] = static_cast<float>(value.find(module)->as_number(0, 1));
    }
  });
}

void Layers::default_epsilon(SettingsReader& settings, double epsilon) {
  if (knows_epsilon) return;
  settings.replace("batch_norm_eps", Datum::number(epsilon), settings.source("batch_norm_eps"));
  epsilons_[""] = static_cast<float>(epsilon);
}

ValueId Layers::parameter(const std::string& name, int rank) {
  const auto known = parameters_.find(name);
  if (known != parameters_.end()) return known->second;
  const ValueId id = graph.constant(name, weights.take(name, rank));
  return parameters_[name] = id;
}

ValueId Layers::bias(const std::string& module, int64_t channels) {
  const std::string name = module + ".bias";
  if (weights.has(name) || parameters_.contains(name)) return parameter(name, 1);
  return graph.constant(name, Tensor::zeros({channels}));
}

ValueId Layers::conv(const std::string& name, ValueId x, ConvOptions options) {
  const ValueId weight = parameter(name + ".weight", 4);
  const Shape filter = graph.shape(weight);
  require(filter[2] == filter[3], name, " has a kernel that is not square");
  Conv op;
  op.window = {options.stride, static_cast<int>(filter[2] / 2) * options.dilation,
               options.dilation};
  op.groups = static_cast<int>(std::max<int64_t>(1, graph.shape(x)[1] / filter[1]));
  const ValueId term = options.before_norm ? bias(name, filter[0]) : parameter(name + ".bias", 1);
  return graph.node(name, op, {x, weight, term});
}

ValueId Layers::conv_transpose(const std::string& name, ValueId x, const ConvTranspose& op) {
  const ValueId weight = parameter(name + ".weight", 4);
  return graph.node(name, op, {x, weight, bias(name, graph.shape(weight)[1] * op.groups)});
}

ValueId Layers::linear(const std::string& name, ValueId x) {
  return graph.node(name, Linear{},
                    {x, parameter(name + ".weight", 2), parameter(name + ".bias", 1)});
}

float Layers::batch_norm_epsilon(const std::string& name) const {
  float found = 0;
  for (const auto& [prefix, epsilon] : epsilons_) {  // In order, so the longest comes last.
    if ((name + ".").starts_with(prefix)) found = epsilon;
  }
  return found;
}

ValueId Layers::batch_norm(const std::string& name, ValueId x) {
  const BatchNorm op{batch_norm_epsilon(name)};
  ValueIds inputs = {x};
  for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) {
    inputs.push_back(parameter(name + part, 1));
  }
  return graph.node(name, op, inputs);
}

ValueId Layers::layer_norm(const std::string& name, ValueId x) {
  return graph.node(name, LayerNorm{},
                    {x, parameter(name + ".weight", 1), parameter(name + ".bias", 1)});
}

ValueId Layers::activate(const std::string& name, ValueId x, Activation activation) {
  return activation == Activation::kNone ? x : graph.node(name, Activate{activation}, {x});
}

ValueId Layers::add(const std::string& name, ValueId a, ValueId b) {
  return graph.node(name, Add{.same_shape = true}, {a, b});
}

ValueId Layers::conv_norm(const std::string& name, ValueId x, Activation activation,
                          ConvOptions options) {
  options.before_norm =
      weights.has_prefix(name + ".1.") || parameters_.contains(name + ".1.weight");
  x = conv(name + ".0", x, options);
  if (options.before_norm) x = batch_norm(name + ".1", x);
  return activate(name, x, activation);
}

}  // namespace boxcar
