#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/builder.h"
#include "engine/models/parts/weights.h"
#include "engine/models/settings/settings_reader.h"

namespace boxcar {

/// A backbone's output, and how many pixels of the input one of its cells spans.
struct FeatureMap {
  ValueId value;
  int stride;
};

struct Backbone {
  std::string name;  ///< Such as "resnet50" or "resnext101_32x8d".
  std::vector<FeatureMap> stages;
};

/// torch.nn's layers, added to a graph from the weights under a module's name.
class Layers {
 public:
  Layers(GraphBuilder& graph, Weights& weights, SettingsReader& settings);

  struct ConvOptions {
    int stride = 1;
    int dilation = 1;
    bool before_norm = false;  ///< Only then may it lack a bias.
  };

  /// Padded so that a stride of 1 keeps the size. The groups follow from the weight's shape. A
  /// module may be applied several times.
  ValueId conv(const std::string& name, ValueId x, ConvOptions options);
  ValueId conv(const std::string& name, ValueId x) { return conv(name, x, {}); }
  /// It need not have a bias.
  ValueId conv_transpose(const std::string& name, ValueId x, const ConvTranspose& op);
  ValueId linear(const std::string& name, ValueId x);
  ValueId batch_norm(const std::string& name, ValueId x);
  ValueId layer_norm(const std::string& name, ValueId x);
  ValueId activate(const std::string& name, ValueId x, Activation activation = Activation::kRelu);
  /// Of two tensors of the same shape.
  ValueId add(const std::string& name, ValueId a, ValueId b);

  /// torchvision's Conv2dNormActivation: "name.0", then "name.1" if that has weights.
  ValueId conv_norm(const std::string& name, ValueId x, Activation activation, ConvOptions options);
  ValueId conv_norm(const std::string& name, ValueId x, Activation activation) {
    return conv_norm(name, x, activation, {});
  }

  /// For an architecture whose batch norms have another epsilon than the usual, unless it is set.
  void default_epsilon(SettingsReader& settings, double epsilon);

  /// Whether the model has this weight, even if a layer has taken it.
  bool has(const std::string& name) const {
    return weights.has(name) || parameters_.contains(name);
  }
  /// That of the batch norm `name`.
  float batch_norm_epsilon(const std::string& name) const;

  /// A weight as a constant of the graph.
  ValueId parameter(const std::string& name, int rank);

  GraphBuilder& graph;
  Weights& weights;
  const bool knows_epsilon;  ///< Whether `batch_norm_eps` was set, and is no default.

 private:
  ValueId bias(const std::string& module, int64_t channels);

  std::map<std::string, ValueId> parameters_;
  std::map<std::string, float> epsilons_;  ///< By the start of a module's name.
};

}  // namespace boxcar
