#include "engine/models/parts/conv_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace boxcar {
namespace {

Tensor copy_of(const Tensor& tensor) {
  return Tensor::floats(tensor.shape(), tensor.values<const float>());
}

}  // namespace

ConvWeights ConvWeights::normalized(Layers& nn, const std::string& conv, const std::string& norm) {
  ConvWeights taps{nn.weights.take(conv + ".weight", 4)};
  taps.bias = Tensor::zeros({taps.channels()});
  taps.normalize(nn.weights, norm, nn.batch_norm_epsilon(norm));
  return taps;
}

void ConvWeights::normalize(Weights& weights, const std::string& norm, float epsilon) {
  const auto take = [&](const char* name) {
    Tensor numbers = weights.take(norm + name, 1);
    require(numbers.dim(0) == channels(), quote(norm), " has ", numbers.dim(0),
            " channels, and the convolution before it ", channels());
    return numbers;
  };
  const Tensor gain = take(".weight");
  const Tensor shift = take(".bias");
  const Tensor mean = take(".running_mean");
  const Tensor variance = take(".running_var");
  weight = copy_of(weight);
  bias = copy_of(bias);
  const int64_t taps = weight.type.elements() / channels();
  for (int64_t k = 0; k < channels(); ++k) {
    const float spread = variance.as<float>()[k] + epsilon;
    require(spread > 0, quote(norm), ": channel ", k, " has a negative running variance");
    const float factor = gain.as<float>()[k] / std::sqrt(spread);
    for (float& tap : weight.values<float>().subspan(k * taps, taps)) tap *= factor;
    float& term = bias.as<float>()[k];
    term = (term - mean.as<float>()[k]) * factor + shift.as<float>()[k];
  }
}

void ConvWeights::scale(float factor) {
  for (Tensor* tensor : {&weight, &bias}) {
    *tensor = copy_of(*tensor);
    for (float& number : tensor->values<float>()) number *= factor;
  }
}

void ConvWeights::shift_inputs(int64_t first, int64_t count, float term) {
  bias = copy_of(bias);
  const int64_t window = weight.dim(2) * weight.dim(3);
  for (int64_t k = 0; k < channels(); ++k) {
    const float* taps = weight.as<float>() + (k * weight.dim(1) + first) * window;
    const double sum = std::accumulate(taps, taps + count * window, 0.0);
    bias.as<float>()[k] += static_cast<float>(sum * term);
  }
}

void ConvWeights::add_centred(const ConvWeights& branch) {
  const Tensor& small = branch.weight;
  const int64_t top = (weight.dim(2) - small.dim(2)) / 2;
  const int64_t left = (weight.dim(3) - small.dim(3)) / 2;
  require(weight.shape() == Shape{small.dim(0), small.dim(1), small.dim(2) + 2 * std::abs(top),
                                  small.dim(3) + 2 * std::abs(left)},
          "a branch of ", to_string(small.shape()), " does not line up with one of ",
          to_string(weight.shape()));
  weight = copy_of(weight);
  bias = copy_of(bias);
  const float* next = small.as<float>();
  for (int64_t plane = 0; plane < channels() * weight.dim(1); ++plane) {
    for (int64_t y = 0; y < small.dim(2); ++y) {
      float* row = weight.as<float>() + (plane * weight.dim(2) + top + y) * weight.dim(3) + left;
      for (int64_t x = 0; x < small.dim(3); ++x) row[x] += *next++;
    }
  }
  for (int64_t k = 0; k < channels(); ++k) bias.as<float>()[k] += branch.bias.as<float>()[k];
}

ConvWeights ConvWeights::filters(int64_t period, int64_t first, int64_t count) const {
  Shape shape = weight.shape();
  shape[0] = channels() / period * count;
  ConvWeights part{Tensor(f32(shape)), Tensor(f32({shape[0]}))};
  const int64_t taps = weight.type.elements() / channels();
  for (int64_t run = 0; run < channels() / period; ++run) {
    const int64_t from = run * period + first;
    std::copy_n(weight.as<float>() + from * taps, count * taps,
                part.weight.as<float>() + run * count * taps);
    std::copy_n(bias.as<float>() + from, count, part.bias.as<float>() + run * count);
  }
  return part;
}

ConvWeights ConvWeights::inputs(int64_t first, int64_t count) const {
  ConvWeights part{Tensor(f32({channels(), count, weight.dim(2), weight.dim(3)})),
                   first == 0 ? bias : Tensor::zeros({channels()})};
  const int64_t window = weight.dim(2) * weight.dim(3);
  for (int64_t k = 0; k < channels(); ++k) {
    std::copy_n(weight.as<float>() + (k * weight.dim(1) + first) * window, count * window,
                part.weight.as<float>() + k * count * window);
  }
  return part;
}

ValueId ConvWeights::apply(Layers& nn, const std::string& name, ValueId x, int stride) const {
  require(weight.dim(2) == weight.dim(3), name, " has a kernel that is not square");
  GraphBuilder& graph = nn.graph;
  const Conv op{{stride, static_cast<int>(weight.dim(2) - 1) / 2},
                weight.dim(1) == 1 ? static_cast<int>(graph.shape(x)[1]) : 1};
  return graph.node(
      name, op,
      {x, graph.constant(name + ".weight", weight), graph.constant(name + ".bias", bias)});
}

}  // namespace boxcar
