#pragma once

#include <functional>
#include <span>
#include <vector>

namespace boxcar {

/// Layers by their index.
using LayerSet = std::vector<size_t>;

struct SearchTrials {
  /// The points of mAP that are lost with these layers in int8. Slow, and the last word.
  std::function<double(const LayerSet&)> drop;
  /// A quick measure of the harm that they do, which roughly adds up over layers.
  std::function<double(const LayerSet&)> error;
};

/// The layers that can stay in int8 within `budget`. Unless none can, they are the ones that `drop`
/// was last asked about. `work` is each layer's share of the model's.
///
/// It halves the run of layers that does the most harm for its work, until that is a single layer,
/// which goes to float. So a few sensitive layers are found without trying every one.
LayerSet search_layers(std::span<const double> work, double budget, const SearchTrials& trials);

}  // namespace boxcar
