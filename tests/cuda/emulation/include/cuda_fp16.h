#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

struct __half {
  uint16_t bits;
};

inline __half __ushort_as_half(uint16_t bits) { return {bits}; }
inline uint16_t __half_as_ushort(__half value) { return value.bits; }

inline float __half2float(__half value) {
  const uint32_t magnitude = value.bits & 0x7FFFU;
  // In a float's place, the exponent is too small by 112, for subnormal numbers too.
  const float size = magnitude >= 0x7C00U ? (magnitude == 0x7C00U ? INFINITY : NAN)
                                          : std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
  return (value.bits & 0x8000U) != 0 ? -size : size;
}

inline __half __float2half_rn(float value) {
  const float size = std::abs(value);
  uint32_t bits = std::isnan(size) ? 0x7FFFU : 0x7C00U;
  if (size < 0x1p-14F) {
    bits = static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  } else if (size < 65520) {
    const uint32_t wide = std::bit_cast<uint32_t>(size) - (112U << 23U);
    bits = (wide + 0xFFFU + (wide >> 13U & 1U)) >> 13U;
  }
  return {static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000U : 0))};
}
