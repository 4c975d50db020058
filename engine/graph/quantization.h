#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace boxcar {

/// How one layer runs in int8.
struct LayerQuantization {
  /// As describe() gives it. `output` holds only for a node that has fused the same steps.
  std::string op;
  Grid input;
  std::optional<Grid> output;
  /// Added to its bias, for what rounding the weights takes from the mean of each result.
  std::vector<float> bias_correction;
};

/// What calibration has decided for a graph. The passes carry it out.
struct Quantization {
  std::map<std::string, LayerQuantization> layers;  ///< By layer_keys().
  std::string pixel_settings;  ///< Of the model when it was calibrated, as text.
  /// Calibration's: it is shown the graph as `layers` would meet it, and no layer is fused further.
  std::function<void(const Graph&)> inspect;
};

inline bool is_being_calibrated(const Graph& graph) {
  return graph.quantization && graph.quantization->inspect;
}

/// For each node, its weight's name if it is a layer that can run in int8, or else "". Layers that
/// share their weights share their key, and other weights of the same name get "#2" and so on.
std::vector<std::string> layer_keys(const Graph& graph);

/// The axis of a layer's channels, as a Grid has it.
inline int64_t channel_axis(const Op& layer) { return is_any_of<Linear>(layer) ? -1 : 1; }

/// Whether all its results' elements are copies of its first input's. They are then on any grid for
/// all channels that those are on.
inline bool moves_elements(const Op& op) {
  return is_any_of<Flatten, Reshape, Slice, Split, Squeeze, Transpose, Unsqueeze>(op);
}

/// Whether each of a layer's results is a sum over all its input channels.
bool is_dense(const Op& layer);
/// Whether a layer filters each channel alone, and has no residual.
bool is_depthwise(const Graph& graph, const Node& layer);

// A dense layer multiplies its input's codes, so the input's scales go into the weights, and it is
// those products that are rounded: to whole multiples of one step for each filter.

inline constexpr int kLargestWeightCode = 127;
/// A filter smaller than this adds nothing, and its step would be a denormal.
inline constexpr float kLeastStep = 1e-30F;

/// A dense layer's weights as the passes leave them, and its input's grid. That has no scales if
/// the layer stays in float.
struct StoredLayer {
  Tensor weight;
  Grid input;
};

/// To the even neighbour on a tie, for magnitudes below 2^22. It needs no call, so loops vectorise.
inline float whole(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

/// For each filter of [K, C, ...], the step at which its largest product has the largest code.
std::vector<float> weight_steps(const Tensor& weight, const Grid& input);

/// Rounds a filter, given in steps, to whole numbers. A channel's `taps` see neighbouring pixels,
/// which are much alike, so their errors are made to cancel: the few that are nearest to a tie go
/// the other way.
void round_filter(std::span<float> filter, int64_t taps);

/// `weight` with its products rounded to those steps. Rounding it again changes nothing.
Tensor round_weights(const Tensor& weight, const Grid& input);

}  // namespace boxcar
