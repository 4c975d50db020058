#pragma once

#include "engine/backends/cpu/gemm_rows.h"

namespace boxcar::cpu {

struct CodedWeights;

// The algorithms for a convolution with constant weights, on channels-last maps.
Kernel make_gemm_layer(const Site& site);  ///< Or for a Linear.
Kernel make_winograd_conv(const Conv& op, const Site& site);
Kernel make_strided_winograd_conv(const Conv& op, const Site& site);
Kernel make_depthwise_conv(const Conv& op, const Site& site);
Kernel make_grouped_conv(const Conv& op, const Site& site);
Kernel make_onednn_conv(const Conv& op, const Site& site);

bool suits_winograd(const Conv& op, const Shape& filter);
/// The side of the tiles that make_winograd_conv() takes.
int winograd_side(const Site& site);

// The same on codes.
/// Empty for weights with which a sum could overflow, and for some numbers of channels.
Kernel make_coded_winograd(const Conv& op, const Site& site, const CodedWeights& coded);
/// Empty unless it has three input channels and a window.
Kernel make_coded_stem(const Conv& op, const Site& site, const CodedWeights& coded);
Kernel make_coded_depthwise(const Conv& op, const Site& site);
Kernel make_coded_expansion(const ExpandedDepthwise& op, const Site& site,
                            const CodedWeights& coded);

/// Whether both its layers can be packed.
bool can_pack_both(const ExpandedDepthwise& op, const Site& site);

}  // namespace boxcar::cpu
