#pragma once

#include <vector>

#include "engine/quantize/statistics.h"

namespace boxcar {

/// The grid that covers what `seen` has seen, and adds the least noise to the dense layers that
/// read it, whose `weights` are [K, C, ...].
Grid choose_grid(const ChannelStatistics& seen, const std::vector<Tensor>& weights);

/// What rounding a dense layer's weights takes from the mean of each of its results.
std::vector<float> bias_correction(const Tensor& weight, const Grid& input,
                                   const ChannelStatistics& seen);

}  // namespace boxcar
