#include "preprocessing/cpu/row_kernels.h"

#include <cmath>
#include <cstring>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "preprocessing/cpu/row_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace boxcar::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Along a row, neighbouring outputs read from unrelated places, so a vector holds one pixel. Its
// fourth lane is rubbish, which the next pixel's store covers.
using PixelFloats = hn::FixedTag<float, 4>;
using PixelInts = hn::FixedTag<int32_t, 4>;

// Everything else takes whole vectors, of at most 64 bytes: row_capacity() counts on that.
using Floats = hn::CappedTag<float, 16>;
using Ints = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<uint8_t, Floats>;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_floats(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    const auto bytes = hn::LoadU(hn::Rebind<uint8_t, D>(), from);
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), bytes));
  }
}

/// `kStride` is the filter's if that is known when compiling, else 0. Bytes are rounded, and
/// OpenCV's shorts are truncated.
template <int kStride, class Out>
HWY_INLINE void across_pairs(const Filter<int16_t>& filter, const uint8_t* in, Out* out) {
  constexpr bool kBytes = std::is_same_v<Out, uint8_t>;
  const PixelInts d;
  const hn::Repartition<int16_t, PixelInts> shorts;
  const hn::Repartition<uint8_t, PixelInts> bytes;
  const hn::Half<decltype(bytes)> two_pixels;
  // r0 g0 b0 r1 g1 b1 becomes r0 r1 g0 g1 b0 b1 in 16 bits, for one multiply-add of both taps.
  alignas(16) static constexpr uint8_t kPairs[16] = {0, 128, 3, 128, 1,   128, 4,   128,
                                                     2, 128, 5, 128, 128, 128, 128, 128};
  const auto pairs = hn::Load(bytes, kPairs);
  const int shift = kBytes ? filter.shift : filter.shift - 7;
  const auto half = hn::Set(d, kBytes ? 1 << (shift - 1) : 0);
  const int stride = kStride != 0 ? kStride : filter.stride;
  const int16_t* weights = filter.weights.data();
  for (const int32_t first : filter.first) {
    const uint8_t* pixel = in + 3 * first;
    // Until they are rearranged, which lane holds what depends on the processor.
    auto sum = hn::Zero(d);
    auto odd = hn::Zero(d);
#pragma GCC unroll 6
    for (int t = 0; t < stride; t += 2, pixel += 6, weights += 2) {
      float both = 0;  // Only as bits: a float is broadcast straight from memory.
      std::memcpy(&both, weights, sizeof both);
      const auto values = hn::TableLookupBytesOr0(hn::LoadU(two_pixels, pixel), pairs);
      sum = hn::ReorderWidenMulAccumulate(d, hn::BitCast(shorts, values),
                                          hn::BitCast(shorts, hn::Set(PixelFloats(), both)), sum,
                                          odd);
    }
    const hn::Rebind<Out, PixelInts> result;
    sum = hn::ShiftRightSame(hn::Add(hn::RearrangeToOddPlusEven(sum, odd), half), shift);
    hn::StoreU(hn::DemoteTo(result, sum), result, out);
    out += 3;
  }
}

template <int kTaps, class T>
HWY_INLINE void across_floats(const Filter<float>& filter, const T* in, float* out) {
  const PixelFloats d;
  const int taps = kTaps != 0 ? kTaps : filter.taps;
  const int stride = filter.stride;
  const float* weights = filter.weights.data();
  for (const int32_t first : filter.first) {
    const T* pixel = in + 3 * first;
    auto sum = hn::Mul(load_floats(d, pixel), hn::Set(d, weights[0]));
    for (int t = 1; t < taps; ++t) {
      sum = hn::MulAdd(load_floats(d, pixel + 3 * t), hn::Set(d, weights[t]), sum);
    }
    hn::StoreU(sum, d, out);
    weights += stride;
    out += 3;
  }
}

/// Like down_floats(), this takes three vectors at a time, which spreads the cost of fetching a
/// tap.
template <class Weight>
HWY_INLINE void down_fixed_point(const Weight* weights, int taps, int shift,
                                 const uint8_t* const* rows, uint8_t* out, int64_t count) {
  const Ints d;
  const Bytes bytes;
  const int64_t lanes = hn::Lanes(d);
  for (int64_t i = 0; i < count; i += 3 * lanes) {
    auto a = hn::Set(d, 1 << (shift - 1));
    auto b = a;
    auto c = a;
    for (int t = 0; t < taps; ++t) {
      const auto weight = hn::Set(d, weights[t]);
      const uint8_t* from = rows[t] + i;
      a = hn::Add(a, hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, from)), weight));
      b = hn::Add(b, hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, from + lanes)), weight));
      c = hn::Add(c, hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, from + 2 * lanes)), weight));
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(a, shift)), bytes, out + i);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(b, shift)), bytes, out + i + lanes);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(c, shift)), bytes, out + i + 2 * lanes);
  }
}

template <class T>
HWY_INLINE void scale_to_floats(float scale, const T* in, float* out, int64_t count) {
  const Floats d;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::StoreU(hn::Mul(load_floats(d, in + i), hn::Set(d, scale)), d, out + i);
  }
}

/// Fused as in torch: on bytes the sum is rounded down, so its last bit can show.
template <class T>
HWY_INLINE void luma(T* row, int64_t count) {
  for (T* pixel = row; pixel < row + count; pixel += 3) {
    const float partial = std::fma(static_cast<float>(pixel[1]), 0.587F, pixel[0] * 0.2989F);
    const float sum = std::fma(static_cast<float>(pixel[2]), 0.114F, partial);
    pixel[0] = pixel[1] = pixel[2] = static_cast<T>(sum);
  }
}

}  // namespace

// Bilinear has two taps, and two for each time that it shrinks with antialiasing: eight for twelve
// megapixels. So short a loop costs as much as its body, unless it is unrolled.
void across_bytes(const Filter<int16_t>& filter, const uint8_t* in, uint8_t* out) {
  if (filter.stride == 2) return across_pairs<2>(filter, in, out);
  if (filter.stride == 4) return across_pairs<4>(filter, in, out);
  if (filter.stride == 6) return across_pairs<6>(filter, in, out);
  if (filter.stride == 8) return across_pairs<8>(filter, in, out);
  if (filter.stride == 10) return across_pairs<10>(filter, in, out);
  across_pairs<0>(filter, in, out);
}

void across_bytes_wide(const Filter<int32_t>& filter, const uint8_t* in, uint8_t* out) {
  const PixelInts d;
  const hn::Rebind<uint8_t, PixelInts> bytes;
  const int taps = filter.taps;
  const int stride = filter.stride;
  const int shift = filter.shift;
  const int32_t* weights = filter.weights.data();
  for (const int32_t first : filter.first) {
    const uint8_t* pixel = in + 3 * first;
    auto sum = hn::Set(d, 1 << (shift - 1));
    for (int t = 0; t < taps; ++t) {
      const auto values = hn::PromoteTo(d, hn::LoadU(bytes, pixel + 3 * t));
      sum = hn::Add(sum, hn::Mul(values, hn::Set(d, weights[t])));
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(sum, shift)), bytes, out);
    weights += stride;
    out += 3;
  }
}

void across_bytes_to_shorts(const Filter<int16_t>& filter, const uint8_t* in, int16_t* out) {
  across_pairs<2>(filter, in, out);
}

void across_bytes_to_floats(const Filter<float>& filter, const uint8_t* in, float* out) {
  filter.taps == 2 ? across_floats<2>(filter, in, out) : across_floats<0>(filter, in, out);
}

void across_floats_to_floats(const Filter<float>& filter, const float* in, float* out) {
  filter.taps == 2 ? across_floats<2>(filter, in, out) : across_floats<0>(filter, in, out);
}

void down_bytes(const int16_t* weights, int taps, int shift, const uint8_t* const* rows,
                uint8_t* out, int64_t count) {
  down_fixed_point(weights, taps, shift, rows, out, count);
}

void down_bytes_wide(const int32_t* weights, int taps, int shift, const uint8_t* const* rows,
                     uint8_t* out, int64_t count) {
  down_fixed_point(weights, taps, shift, rows, out, count);
}

void down_floats(const float* weights, int taps, const float* const* rows, float* out,
                 int64_t count) {
  const Floats d;
  const int64_t lanes = hn::Lanes(d);
  for (int64_t i = 0; i < count; i += 3 * lanes) {
    auto a = hn::Zero(d);
    auto b = a;
    auto c = a;
    for (int t = 0; t < taps; ++t) {
      const auto weight = hn::Set(d, weights[t]);
      const float* from = rows[t] + i;
      a = hn::MulAdd(hn::LoadU(d, from), weight, a);
      b = hn::MulAdd(hn::LoadU(d, from + lanes), weight, b);
      c = hn::MulAdd(hn::LoadU(d, from + 2 * lanes), weight, c);
    }
    hn::StoreU(a, d, out + i);
    hn::StoreU(b, d, out + i + lanes);
    hn::StoreU(c, d, out + i + 2 * lanes);
  }
}

// Each product keeps two bits of fraction, and only their sum is rounded.
void down_shorts(const int16_t* weights, const int16_t* const* rows, uint8_t* out, int64_t count) {
  const hn::CappedTag<int16_t, 32> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto sum = hn::Add(hn::MulHigh(hn::LoadU(d, rows[0] + i), hn::Set(d, weights[0])),
                             hn::MulHigh(hn::LoadU(d, rows[1] + i), hn::Set(d, weights[1])));
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<2>(hn::Add(sum, hn::Set(d, 2)))), bytes, out + i);
  }
}

void bytes_to_floats(float scale, const uint8_t* in, float* out, int64_t count) {
  scale_to_floats(scale, in, out, count);
}

void floats_to_floats(float scale, const float* in, float* out, int64_t count) {
  scale_to_floats(scale, in, out, count);
}

void floats_to_bytes(float scale, const float* in, uint8_t* out, int64_t count) {
  const Floats d;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto scaled = hn::Mul(hn::LoadU(d, in + i), hn::Set(d, scale));
    // Highway 1.0's demotion to bytes saturates only what fits in 15 bits.
    const auto whole = hn::ConvertTo(Ints(), hn::Min(scaled, hn::Set(d, 255)));
    hn::StoreU(hn::DemoteTo(Bytes(), whole), Bytes(), out + i);
  }
}

void swap_floats(float* row, int64_t count) {
  const Floats d;
  for (float* group = row; group < row + count; group += 3 * hn::Lanes(d)) {
    hn::Vec<Floats> red;
    hn::Vec<Floats> green;
    hn::Vec<Floats> blue;
    hn::LoadInterleaved3(d, group, red, green, blue);
    hn::StoreInterleaved3(blue, green, red, d, group);
  }
}

void normalize_floats(const Normalize& step, float* row, int64_t count) {
  const Floats d;
  const int64_t lanes = hn::Lanes(d);
  // The channels repeat after three vectors, whatever their width.
  alignas(64) float means[3 * 16];
  alignas(64) float deviations[3 * 16];
  for (int i = 0; i < 3 * 16; ++i) {
    means[i] = step.mean[i % 3];
    deviations[i] = step.deviation[i % 3];
  }
  for (float* group = row; group < row + count; group += 3 * lanes) {
#pragma GCC unroll 3
    for (int64_t i = 0; i < 3 * lanes; i += lanes) {
      const auto centered = hn::Sub(hn::LoadU(d, group + i), hn::Load(d, means + i));
      hn::StoreU(hn::Div(centered, hn::Load(d, deviations + i)), d, group + i);
    }
  }
}

void luma_bytes(uint8_t* row, int64_t count) { luma(row, count); }
void luma_floats(float* row, int64_t count) { luma(row, count); }

}  // namespace boxcar::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar {

HWY_EXPORT(across_bytes);
HWY_EXPORT(across_bytes_wide);
HWY_EXPORT(across_bytes_to_shorts);
HWY_EXPORT(across_bytes_to_floats);
HWY_EXPORT(across_floats_to_floats);
HWY_EXPORT(down_bytes);
HWY_EXPORT(down_bytes_wide);
HWY_EXPORT(down_floats);
HWY_EXPORT(down_shorts);
HWY_EXPORT(bytes_to_floats);
HWY_EXPORT(floats_to_floats);
HWY_EXPORT(floats_to_bytes);
HWY_EXPORT(swap_floats);
HWY_EXPORT(normalize_floats);
HWY_EXPORT(luma_bytes);
HWY_EXPORT(luma_floats);

void filter_across(const Filter<int16_t>& filter, const uint8_t* in, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(across_bytes)(filter, in, out);
}

void filter_across(const Filter<int32_t>& filter, const uint8_t* in, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(across_bytes_wide)(filter, in, out);
}

void filter_across(const Filter<float>& filter, const uint8_t* in, float* out) {
  HWY_DYNAMIC_DISPATCH(across_bytes_to_floats)(filter, in, out);
}

void filter_across(const Filter<float>& filter, const float* in, float* out) {
  HWY_DYNAMIC_DISPATCH(across_floats_to_floats)(filter, in, out);
}

void filter_down(const Filter<int16_t>& filter, int y, const uint8_t* const* rows, uint8_t* out,
                 int64_t count) {
  const int16_t* weights = filter.weights.data() + int64_t{y} * filter.stride;
  HWY_DYNAMIC_DISPATCH(down_bytes)(weights, filter.taps, filter.shift, rows, out, count);
}

void filter_down(const Filter<int32_t>& filter, int y, const uint8_t* const* rows, uint8_t* out,
                 int64_t count) {
  const int32_t* weights = filter.weights.data() + int64_t{y} * filter.stride;
  HWY_DYNAMIC_DISPATCH(down_bytes_wide)(weights, filter.taps, filter.shift, rows, out, count);
}

void filter_down(const Filter<float>& filter, int y, const float* const* rows, float* out,
                 int64_t count) {
  const float* weights = filter.weights.data() + int64_t{y} * filter.stride;
  HWY_DYNAMIC_DISPATCH(down_floats)(weights, filter.taps, rows, out, count);
}

void filter_across(const Filter<int16_t>& filter, const uint8_t* in, int16_t* out) {
  HWY_DYNAMIC_DISPATCH(across_bytes_to_shorts)(filter, in, out);
}

void filter_down(const Filter<int16_t>& filter, int y, const int16_t* const* rows, uint8_t* out,
                 int64_t count) {
  const int16_t* weights = filter.weights.data() + int64_t{y} * filter.stride;
  HWY_DYNAMIC_DISPATCH(down_shorts)(weights, rows, out, count);
}

void convert_row(Convert step, const uint8_t* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(bytes_to_floats)(step.scale, in, out, count);
}

void convert_row(Convert step, const float* in, float* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(floats_to_floats)(step.scale, in, out, count);
}

void convert_row(Convert step, const float* in, uint8_t* out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(floats_to_bytes)(step.scale, in, out, count);
}

void swap_red_and_blue(float* row, int64_t count) { HWY_DYNAMIC_DISPATCH(swap_floats)(row, count); }

void normalize_row(const Normalize& step, float* row, int64_t count) {
  HWY_DYNAMIC_DISPATCH(normalize_floats)(step, row, count);
}

void grayscale_row(uint8_t* row, int64_t count) { HWY_DYNAMIC_DISPATCH(luma_bytes)(row, count); }
void grayscale_row(float* row, int64_t count) { HWY_DYNAMIC_DISPATCH(luma_floats)(row, count); }

}  // namespace boxcar
#endif
