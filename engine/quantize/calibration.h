#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/graph/quantization.h"
#include "engine/quantize/statistics.h"
#include "engine/runtime/profiler.h"

namespace boxcar {

/// Watches a model run in float32 on the host, and works out how any of its layers would run in
/// int8. Not thread-safe.
class Calibration {
 public:
  struct Layer {
    std::string key;
    std::string name;  ///< Of its first node.
    double work = 0;   ///< Its share of all the multiply-adds.
  };
  using Keys = std::set<std::string>;

  /// `graph` is what Quantization::inspect was shown.
  explicit Calibration(Graph graph);
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  /// Give this to each run of the model that was compiled from the graph.
  Profiler& profiler() { return profiler_; }

  /// Chooses the grids from the runs so far. Later runs only count what those would clip.
  void settle();
  const Clipping& clipping() const { return clipping_; }

  /// Those that int8 can speed up, in running order.
  const std::vector<Layer>& layers() const { return layers_; }
  Quantization quantization(const Keys& in_int8) const;
  std::vector<StoredLayer> stored_layers(const Keys& in_int8) const;

 private:
  void watch(size_t index, const Operands& io);
  void join_groups();
  ValueId group_of(ValueId id) const;
  void share_grids_of_copies(const std::set<ValueId>& weighed);
  void find_layers();
  bool is_read_as_codes(ValueId id, int64_t axis, const Keys& in_int8) const;
  const Tensor& weight_of(size_t node) const;

  Graph graph_;
  std::vector<std::string> keys_;                     ///< For each node.
  std::map<std::string, std::vector<size_t>> nodes_;  ///< For each key.
  std::vector<std::vector<size_t>> readers_;          ///< For each value.
  /// Values that have to be on one grid. Each points toward the one that stands for them all.
  ValueIds groups_;
  std::map<ValueId, size_t> watchers_;         ///< The node at which each value is seen.
  std::map<ValueId, ChannelStatistics> seen_;  ///< By value.
  std::vector<double> work_;                   ///< For each node.
  std::map<std::string, double> runs_;         ///< For each key.
  Profiler profiler_;

  bool settled_ = false;
  std::map<ValueId, Grid> grids_;  ///< By group.
  std::map<std::string, std::vector<float>> corrections_;
  std::vector<Layer> layers_;
  Clipping clipping_;
};

}  // namespace boxcar
