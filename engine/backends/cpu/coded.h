#pragma once

#include "engine/backends/cpu/kernels.h"

// A value with a grid is stored as one byte for each element. The kernels below work on those
// codes. Any other gets floats, and its results are rounded afterwards.

namespace boxcar::cpu {

/// The kernel for any node.
Kernel kernel_for(const Site& site);

/// `kernel`, given floats for every value that has a grid.
Kernel on_floats(const Site& site, Kernel kernel);
/// `kernel`, given codes for every value that has a grid, even one that a plan has worked out.
Kernel on_codes(const Site& site, Kernel kernel);

// Each of these is empty where it does not suit the node.
Kernel make_coded_layer(const Site& site);
Kernel make_coded_max_pool(const MaxPool& op, const Site& site);
Kernel make_coded_resize(const Interpolate& op, const Site& site);
Kernel make_coded_mean(const Site& site);
Kernel make_coded_roi_align(const RoiAlign& op, const Site& site);
Kernel make_coded_roi_linear(const RoiLinear& op, const Site& site);

/// Activate, Add, Mul or Quantize. It takes `otherwise` for shapes and layouts that do not suit.
Kernel make_coded_elementwise(const Site& site, Kernel otherwise);
/// Likewise. Maps of codes or floats are rounded to the result's grid as their channels are joined.
Kernel make_coded_concat(const Concat& op, const Site& site, Kernel otherwise);

/// Whether the node copies elements between values on one grid, and so can copy their codes.
bool only_moves_codes(const Site& site);

}  // namespace boxcar::cpu
