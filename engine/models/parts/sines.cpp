#include "engine/models/parts/sines.h"

#include <cmath>
#include <numbers>

namespace boxcar {

ValueId sine_embedding(Layers& nn, const std::string& name, ValueId places, const Sines& sines) {
  require(sines.width > 0 && sines.width % 2 == 0, name,
          ": sines need an even count of channels, not ", sines.width);
  std::vector<float> rates(sines.width);
  std::vector<float> phases(sines.width);
  for (int64_t c = 0; c < sines.width; ++c) {
    const double exponent = static_cast<double>(c - c % 2) / static_cast<double>(sines.width);
    rates[c] = static_cast<float>(2 * std::numbers::pi / std::pow(sines.temperature, exponent));
    phases[c] = c % 2 == 0 ? 0 : std::numbers::pi_v<float> / 2;
  }
  GraphBuilder& graph = nn.graph;
  const auto list = [&](const Shape& values) { return graph.constant(name, Tensor::list(values)); };
  const auto row = [&](const std::vector<float>& values) {
    return graph.constant(name, Tensor::floats({sines.width}, values));
  };
  ValueId x = graph.node(name, Gather{2}, {places, list({sines.order.begin(), sines.order.end()})});
  x = graph.node(name, Unsqueeze{}, {x, list({3})});
  x = graph.node(name, Mul{}, {x, row(rates)});
  x = graph.node(name, Add{}, {x, row(phases)});
  x = graph.node(name, Unary{Unary::Kind::kSin}, {x});
  return graph.node(name, Reshape{}, {x, list({0, 0, -1})});
}

}  // namespace boxcar
