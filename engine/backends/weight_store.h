#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/graph/graph.h"

namespace boxcar {

/// While a graph is compiled: packs each weight once for all the nodes that share it, and lets
/// the original go as soon as the last of them has its packed form.
class WeightStore {
 public:
  explicit WeightStore(Graph& graph) : graph_(graph), uses_(graph.use_counts()) {}

  bool has(ValueId id, const std::string& form) const { return packed_.contains({id, form}); }

  /// `pack(tensor)`'s result. The same `form` must mean the same packing.
  template <class Pack>
  auto packed(ValueId id, const std::string& form, const Pack& pack) {
    Tensor& original = graph_.values[id].constant;
    using Packed = decltype(pack(original));
    std::shared_ptr<const void>& entry = packed_[{id, form}];
    if (!entry) entry = std::make_shared<const Packed>(pack(original));
    if (--uses_[id] == 0) original = {};
    return std::static_pointer_cast<const Packed>(entry);
  }

 private:
  Graph& graph_;
  std::vector<int> uses_;
  std::map<std::pair<ValueId, std::string>, std::shared_ptr<const void>> packed_;
};

}  // namespace boxcar
