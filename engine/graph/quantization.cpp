#include "engine/graph/quantization.h"

#include <cmath>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// The input's scale for each place in a filter.
std::vector<float> scales_in_filter(const Tensor& weight, const Grid& input) {
  const int64_t taps = weight.type.elements() / weight.dim(0) / weight.dim(1);
  std::vector<float> scales;
  for (int64_t c = 0; c < weight.dim(1); ++c) scales.insert(scales.end(), taps, input.scale(c));
  return scales;
}

}  // namespace

bool is_dense(const Op& layer) {
  const auto* conv = std::get_if<Conv>(&layer);
  return conv != nullptr ? conv->groups == 1 : is_any_of<ExpandedDepthwise, Linear>(layer);
}

bool is_depthwise(const Graph& graph, const Node& layer) {
  const auto* conv = std::get_if<Conv>(&layer.op);
  if (conv == nullptr || conv->groups == 1 || layer.inputs.size() > kResidual) return false;
  const Shape& filter = graph.values[layer.inputs[kWeight]].type.shape;
  return filter.size() == 4 && filter[0] == conv->groups && filter[1] == 1;
}

std::vector<std::string> layer_keys(const Graph& graph) {
  std::map<ValueId, std::string> by_weight;
  std::map<std::string, int> namesakes;
  std::vector<std::string> keys;
  for (const Node& node : graph.nodes) {
    std::string& key = keys.emplace_back();
    if (!(is_dense(node.op) || is_depthwise(graph, node)) ||
        !graph.is_constant(node.inputs[kWeight]) || !graph.is_constant(node.inputs[kBias])) {
      continue;
    }
    std::string& known = by_weight[node.inputs[kWeight]];
    if (known.empty()) {
      const std::string& name = graph.values[node.inputs[kWeight]].name;
      const int count = ++namesakes[name];
      known = count > 1 || name.empty() ? cat(name, '#', count) : name;
    }
    key = known;
  }
  return keys;
}

std::vector<float> weight_steps(const Tensor& weight, const Grid& input) {
  const std::vector<float> scales = scales_in_filter(weight, input);
  std::vector<float> steps;
  for (const float* filter = weight.as<float>(); std::ssize(steps) < weight.dim(0);
       filter += scales.size()) {
    float largest = 0;
    for (size_t i = 0; i < scales.size(); ++i) {
      largest = std::max(largest, std::abs(filter[i] * scales[i]));
    }
    steps.push_back(std::max(largest / kLargestWeightCode, kLeastStep));
  }
  return steps;
}

void round_filter(std::span<float> filter, int64_t taps) {
  if (taps == 1) {
    for (float& value : filter) value = whole(value);
    return;
  }
  std::vector<float> errors(taps);
  for (size_t first = 0; first < filter.size(); first += taps) {
    float lost = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float code = whole(filter[first + tap]);
      errors[tap] = std::exchange(filter[first + tap], code) - code;
      lost += errors[tap];
    }
    const float way = std::copysign(1.0F, lost);
    while (way * lost > 0.5F) {
      const auto worst = std::ranges::max_element(errors, {}, [&](float e) { return way * e; });
      lost -= way;
      *worst -= way;
      filter[first + (worst - errors.begin())] += way;
    }
  }
}

Tensor round_weights(const Tensor& weight, const Grid& input) {
  const std::vector<float> scales = scales_in_filter(weight, input);
  Tensor rounded(weight.type);
  const float* from = weight.as<float>();
  auto* to = rounded.as<float>();
  for (const float step : weight_steps(weight, input)) {
    require(std::isfinite(step), "its weights overflow on its grid; quantize the model again");
    const float inverse = 1 / step;
    for (size_t i = 0; i < scales.size(); ++i) to[i] = *from++ * scales[i] * inverse;
    round_filter({to, scales.size()}, std::ssize(scales) / weight.dim(1));
    for (const float scale : scales) *to++ *= step / scale;
  }
  return rounded;
}

}  // namespace boxcar
