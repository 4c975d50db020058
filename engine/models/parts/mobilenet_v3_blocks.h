#pragma once

// What the weights of torchvision's mobilenet_v3_large do not say of its blocks, which count
// from 1.

namespace boxcar::mobilenet_v3 {

inline constexpr int kBlocks = 15;
inline constexpr int kFirstHardSwishBlock = 7;

constexpr int stride_of(int block) {
  return block == 2 || block == 4 || block == 7 || block == 13 ? 2 : 1;
}
constexpr bool has_squeeze_excite(int block) { return (block >= 4 && block <= 6) || block >= 11; }

}  // namespace boxcar::mobilenet_v3
