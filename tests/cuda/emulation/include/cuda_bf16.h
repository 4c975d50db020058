#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

struct __nv_bfloat16 {
  uint16_t bits;
};

inline uint16_t __bfloat16_as_ushort(__nv_bfloat16 value) { return value.bits; }

inline __nv_bfloat16 __float2bfloat16_rn(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>(std::isnan(value) ? 0x7FFFU
                                                  : (wide + 0x7FFFU + (wide >> 16U & 1U)) >> 16U)};
}
