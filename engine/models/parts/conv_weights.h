#pragma once

#include <string>

#include "engine/models/parts/layers.h"

namespace boxcar {

/// A convolution that is not in the graph yet, so that other layers can be folded into it, or it
/// can be cut apart. Its tensors may be shared with another copy of the checkpoint, so none is
/// changed in place.
struct ConvWeights {
  /// The module `conv`, which has no bias, with the batch norm `norm` folded in.
  static ConvWeights normalized(Layers& nn, const std::string& conv, const std::string& norm);

  int64_t channels() const { return weight.dim(0); }

  /// Folds in the batch norm that follows it.
  void normalize(Weights& weights, const std::string& norm, float epsilon);
  /// Folds in a factor on its results.
  void scale(float factor);
  /// Folds in a term on `count` input channels from `first`. That is exact only without padding.
  void shift_inputs(int64_t first, int64_t count, float term);
  /// Adds a branch of the same channels, whose window lies at the centre of this one's.
  void add_centred(const ConvWeights& branch);

  /// The results come in runs of `period` channels. This gives `count` of each run, from `first`.
  ConvWeights filters(int64_t period, int64_t first, int64_t count) const;
  /// What `count` input channels from `first` add to the results. The first part has the bias.
  ConvWeights inputs(int64_t first, int64_t count) const;

  /// Adds it to the graph, padded so that an odd window at a stride of 1 keeps the size. It is
  /// depthwise if its filters have one channel each.
  ValueId apply(Layers& nn, const std::string& name, ValueId x, int stride = 1) const;

  Tensor weight;  ///< [K, C, h, w]
  Tensor bias;    ///< [K]
};

}  // namespace boxcar
