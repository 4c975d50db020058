#pragma once

#include "engine/models/parts/layers.h"

namespace boxcar {

/// A dense head's stack of convolutions, which every level goes through. Each is "name.N.0", with
/// any batch norm or group norm as "name.N.1", and a ReLU.
class Tower {
 public:
  Tower(Layers& nn, SettingsReader& settings, std::string name);

  bool has_group_norm() const { return groups_ > 0; }
  ValueId operator()(ValueId x) const;

 private:
  Layers& nn_;
  std::string name_;
  int depth_;
  int groups_ = 0;  ///< 0 without group norm.
};

}  // namespace boxcar
