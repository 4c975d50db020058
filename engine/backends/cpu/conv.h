#pragma once

#include "engine/backends/cpu/gemm_rows.h"

namespace boxcar::cpu {

// The algorithms for a convolution with constant weights, on channels-last maps.
Kernel make_gemm_conv(const Conv& op, const Site& site);
Kernel make_winograd_conv(const Conv& op, const Site& site);
Kernel make_depthwise_conv(const Conv& op, const Site& site);
Kernel make_onednn_conv(const Conv& op, const Site& site);

}  // namespace boxcar::cpu
