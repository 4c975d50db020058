#pragma once

#include "engine/models/families/yolo/module.h"
#include "engine/models/parts/conv_weights.h"

namespace boxcar::yolo {

/// A convolution that is not in the graph yet, so that others can be merged into it, or it can be
/// cut apart.
class Filter {
 public:
  /// Of an nn.Conv2d.
  explicit Filter(Module& conv);
  /// Of a Conv block, with its batch norm, if that has not been fused already, but without its
  /// activation.
  static Filter of_block(Module& block);

  /// Folds in the nn.BatchNorm2d that follows it.
  void normalize(Module& norm);
  /// Adds a branch on the same input, whose window lies at the centre of this one's.
  void add(const Filter& branch);
  /// One of the same groups that passes its input on.
  Filter identity() const;

  int64_t channels() const { return taps_.channels(); }
  /// The results come in runs of `period` channels. This gives `count` of each run, from `first`.
  Filter part(std::string_view name, int64_t period, int64_t first, int64_t count) const;

  ValueId operator()(ValueId x) const;

 private:
  Module* module_;
  std::string name_;
  ConvWeights taps_;
  int stride_ = 1;
  int dilation_ = 1;
  int groups_ = 1;
  std::array<int, 2> padding_{};
};

bool is_batch_norm(const Module& module);

}  // namespace boxcar::yolo
