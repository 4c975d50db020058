#include "engine/models/checkpoint/checkpoint.h"

#include <algorithm>

#include "engine/models/checkpoint/recognition.h"
#include "engine/models/onnx/onnx_detector.h"

namespace boxcar {
namespace {

bool rounds(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return is_any_of<Quantize>(node.op) ||
           std::ranges::any_of(subgraphs(node.op),
                               [](const auto& inner) { return rounds(*inner); });
  });
}

}  // namespace

const Family* Checkpoint::family() const {
  std::vector<std::string> names;
  names.reserve(weights.size());
  for (const auto& [name, tensor] : weights) names.push_back(name);
  return find_family(std::move(names), settings);
}

bool Checkpoint::is_quantized() const {
  return quantization || (onnx && rounds(onnx->graph)) || (backbone && rounds(backbone->graph));
}

Checkpoint Checkpoint::copy() const {
  Checkpoint other = *this;
  if (onnx) other.onnx = std::make_shared<OnnxModel>(*onnx);
  if (backbone) other.backbone = std::make_shared<OnnxModel>(*backbone);
  return other;
}

DetectorGraph build_graph(Checkpoint checkpoint, bool strict) {
  if (checkpoint.onnx) checkpoint.onnx->graph.quantization = checkpoint.quantization;
  DetectorGraph built =
      checkpoint.onnx
          ? adopt_onnx_graph(std::move(*checkpoint.onnx), std::move(checkpoint.settings), strict)
          : build_detector_graph(std::move(checkpoint.weights), std::move(checkpoint.settings),
                                 strict, checkpoint.backbone.get(),
                                 checkpoint.quantization != nullptr);
  built.graph.quantization = std::move(checkpoint.quantization);
  return built;
}

}  // namespace boxcar
