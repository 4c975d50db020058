#include "engine/backends/cpu/simd/narrow.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/winograd_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

// Each transform is its one-dimensional form, down the columns and then along the rows.

// F(4, 3), at the points 0, 1, -1, 2, -2 and infinity.

HWY_INLINE void weight_line(const V (&g)[3], V (&u)[6]) {
  const V outer = g[0] + g[2];
  const V wide = hn::MulAdd(g[2], all(4), g[0]);
  u[0] = g[0] * all(0.25F);
  u[1] = (outer + g[1]) / all(-6);
  u[2] = (outer - g[1]) / all(-6);
  u[3] = hn::MulAdd(g[1], all(2), wide) / all(24);
  u[4] = hn::NegMulAdd(g[1], all(2), wide) / all(24);
  u[5] = g[2];
}

HWY_INLINE void input_line(const V (&d)[6], V (&v)[6]) {
  const V even = hn::NegMulAdd(all(4), d[2], d[4]);
  const V odd = hn::NegMulAdd(all(4), d[1], d[3]);
  const V even_step = d[4] - d[2];
  const V odd_step = d[3] - d[1];
  v[0] = hn::MulAdd(all(4), d[0] - d[2], even_step);
  v[1] = even + odd;
  v[2] = even - odd;
  v[3] = hn::MulAdd(all(2), odd_step, even_step);
  v[4] = hn::NegMulAdd(all(2), odd_step, even_step);
  v[5] = hn::NegMulAdd(all(4), odd_step, d[5] - d[3]);
}

using Shorts = hn::Repartition<int16_t, Floats>;
using S = hn::Vec<Shorts>;

/// The same in int16. A line grows tenfold at most, so a tile of bytes stays within 25,500.
HWY_INLINE void input_line(const S (&d)[6], S (&v)[6]) {
  const S even = d[4] - hn::ShiftLeft<2>(d[2]);
  const S odd = d[3] - hn::ShiftLeft<2>(d[1]);
  const S even_step = d[4] - d[2];
  const S odd_step = d[3] - d[1];
  const S twice = odd_step + odd_step;
  v[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even_step;
  v[1] = even + odd;
  v[2] = even - odd;
  v[3] = even_step + twice;
  v[4] = even_step - twice;
  v[5] = (d[5] - d[3]) - (twice + twice);
}

HWY_INLINE void output_line(const V (&m)[6], V (&y)[4]) {
  const V near_sum = m[1] + m[2];
  const V near_difference = m[1] - m[2];
  const V far_sum = m[3] + m[4];
  const V far_difference = m[3] - m[4];
  y[0] = m[0] + near_sum + far_sum;
  y[1] = hn::MulAdd(all(2), far_difference, near_difference);
  y[2] = hn::MulAdd(all(4), far_sum, near_sum);
  y[3] = hn::MulAdd(all(8), far_difference, near_difference) + m[5];
}

// F(6, 3), which adds the points 1/2 and -1/2.

HWY_INLINE void weight_line(const V (&g)[3], V (&u)[8]) {
  const V outer = g[0] + g[2];
  const V wide = hn::MulAdd(g[2], all(4), g[0]);
  const V narrow = hn::MulAdd(g[0], all(4), g[2]);
  u[0] = g[0];
  u[1] = (outer + g[1]) / all(-4.5F);
  u[2] = (outer - g[1]) / all(-4.5F);
  u[3] = hn::MulAdd(g[1], all(2), wide) / all(90);
  u[4] = hn::NegMulAdd(g[1], all(2), wide) / all(90);
  u[5] = hn::MulAdd(g[1], all(2), narrow) / all(5.625F);
  u[6] = hn::NegMulAdd(g[1], all(2), narrow) / all(5.625F);
  u[7] = g[2];
}

HWY_INLINE void input_line(const V (&d)[8], V (&v)[8]) {
  v[0] = hn::MulAdd(all(5.25F), d[4] - d[2], d[0] - d[6]);
  v[7] = hn::MulAdd(all(5.25F), d[3] - d[5], d[7] - d[1]);
  const V even = hn::NegMulAdd(all(4.25F), d[4], d[2] + d[6]);
  const V odd = hn::NegMulAdd(all(4.25F), d[3], d[1] + d[5]);
  v[1] = even + odd;
  v[2] = even - odd;
  const V wide_even = hn::NegMulAdd(all(1.25F), d[4], hn::MulAdd(all(0.25F), d[2], d[6]));
  const V wide_odd = hn::NegMulAdd(all(1.25F), d[3], hn::MulAdd(all(0.25F), d[1], d[5]));
  v[3] = hn::MulAdd(all(2), wide_odd, wide_even);
  v[4] = hn::NegMulAdd(all(2), wide_odd, wide_even);
  const V narrow_even = hn::MulAdd(all(4), hn::NegMulAdd(all(1.25F), d[4], d[2]), d[6]);
  const V narrow_odd = hn::NegMulAdd(all(1.25F), d[3], hn::MulAdd(all(0.25F), d[5], d[1]));
  v[5] = hn::MulAdd(all(2), narrow_odd, narrow_even);
  v[6] = hn::NegMulAdd(all(2), narrow_odd, narrow_even);
}

HWY_INLINE void output_line(const V (&m)[8], V (&y)[6]) {
  const V sums[3] = {m[1] + m[2], m[3] + m[4], m[5] + m[6]};
  const V differences[3] = {m[1] - m[2], m[3] - m[4], m[5] - m[6]};
  const auto at_power = [](const V(&terms)[3], float power) BOXCAR_INLINE_LAMBDA {
    return hn::MulAdd(all(1 / power), terms[2], hn::MulAdd(all(power), terms[1], terms[0]));
  };
  y[0] = (m[0] + sums[0]) + (sums[1] + sums[2]);
  y[1] = at_power(differences, 2);
  y[2] = at_power(sums, 4);
  y[3] = at_power(differences, 8);
  y[4] = at_power(sums, 16);
  y[5] = at_power(differences, 32) + m[7];
}

// A stride of 2: F(4, 2) at the points 0, 1, -1, infinity and 2. The odd pixels go through the
// inverse of the first four points' output transform, so that they can share its sums.

HWY_INLINE void input_line(const V (&d)[9], V (&v)[9]) {
  const V step = d[6] - d[2];
  v[0] = hn::MulAdd(all(2), d[0] - d[4], step);
  v[1] = d[1] - d[5];
  v[2] = step - (d[2] + d[4]);
  v[3] = d[5] + d[3];
  v[4] = hn::MulAdd(all(3), d[2] - d[4], step);
  v[5] = d[5] - d[3];
  v[6] = hn::NegMulAdd(all(2), step, d[8] - d[4]);
  v[7] = d[7] - d[3];
  v[8] = step;
}

HWY_INLINE void output_line(const V (&m)[5], V (&y)[4]) {
  const V sum = m[1] + m[2];
  const V difference = m[1] - m[2];
  y[0] = m[0] + sum + m[4];
  y[1] = hn::MulAdd(all(2), m[4], difference);
  y[2] = hn::MulAdd(all(4), m[4], sum);
  y[3] = hn::MulAdd(all(8), m[4], difference) + m[3];
}

/// Reads a kFrom x kFrom tile through `read(index)`, and hands `write(index, value)` the result.
template <class Vector, int kFrom, int kTo, void (*kLine)(const Vector (&)[kFrom], Vector (&)[kTo]),
          class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  Vector half[kTo][kFrom];
  Vector from[kFrom];
  Vector to[kTo];
  BOXCAR_UNROLL
  for (int x = 0; x < kFrom; ++x) {
    BOXCAR_UNROLL
    for (int y = 0; y < kFrom; ++y) from[y] = read(y * kFrom + x);
    kLine(from, to);
    BOXCAR_UNROLL
    for (int y = 0; y < kTo; ++y) half[y][x] = to[y];
  }
  BOXCAR_UNROLL
  for (int y = 0; y < kTo; ++y) {
    kLine(half[y], to);
    BOXCAR_UNROLL
    for (int x = 0; x < kTo; ++x) write(y * kTo + x, to[x]);
  }
}

template <int kSide>
void transform_weights(const float* taps, int64_t count, float* tile, int64_t stride) {
  for (int64_t at = 0; at < count; at += kLanes) {
    transform<V, 3, kSide + 2, weight_line>(
        [&](int i) BOXCAR_INLINE_LAMBDA { return load(taps + i * count + at); },
        [&](int i, V value) BOXCAR_INLINE_LAMBDA { store(value, tile + i * stride + at); });
  }
}

/// The next tile's first kShared columns are this one's last.
template <int kSize, int kShared>
void transform_input(const WinogradPixels<const float>& pixels, int64_t channels, int64_t ahead,
                     float* tile, int64_t stride) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    transform<V, kSize, kSize, input_line>(
        [&](int i) BOXCAR_INLINE_LAMBDA {
          if (i % kSize >= kShared) prefetch(pixels[i], c + ahead);
          return load(pixels[i] + c);
        },
        [&](int i, V value) BOXCAR_INLINE_LAMBDA { store(value, tile + i * stride + c); });
  }
}

template <int kSize, int kSide>
void transform_output(const float* tile, int64_t stride, int64_t channels,
                      const WinogradOutput& output) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    const V bias = load(output.bias + c);
    V sums[kSide * kSide];
    transform<V, kSize, kSide, output_line>(
        [&](int i) BOXCAR_INLINE_LAMBDA { return load(tile + i * stride + c); },
        [&](int i, V value) BOXCAR_INLINE_LAMBDA { sums[i] = value + bias; });
    const bool has_residual = output.residual[0] != nullptr;
    const bool adds_first = has_residual && !output.adds_last;
    const bool adds_last = has_residual && output.adds_last;
    const int64_t ahead = c + output.ahead;
    with_activation(output.activation, [&](const auto& activate) BOXCAR_INLINE_LAMBDA {
      for (int i = 0; i < kSide * kSide; ++i) {
        float* pixel = output.pixels[i];
        if (pixel == nullptr) continue;
        prefetch(pixel, ahead);
        const V x = activate(adds_first ? sums[i] + load(output.residual[i] + c) : sums[i]);
        store(adds_last ? x + load(output.residual[i] + c) : x, pixel + c);
      }
    });
  }
}

void transform_codes(const WinogradPixels<const uint8_t>& pixels, const uint8_t* zeros,
                     int64_t channels, int64_t ahead, float* tile, int64_t stride) {
  const auto widened = [](const uint8_t* codes) BOXCAR_INLINE_LAMBDA {
    return hn::PromoteTo(Shorts(), hn::LoadU(hn::Rebind<uint8_t, Shorts>(), codes));
  };
  for (int64_t c = 0; c < channels; c += 2 * kLanes) {
    const S zero = widened(zeros + c);
    transform<S, 6, 6, input_line>(
        [&](int i) BOXCAR_INLINE_LAMBDA {
          if (i % 6 >= 2) prefetch(pixels[i], c + ahead);
          return widened(pixels[i] + c) - zero;
        },
        [&](int i, S value) BOXCAR_INLINE_LAMBDA {
          store(hn::BitCast(Floats(), value), tile + i * stride + c / 2);
        });
  }
}

void transform_sums(const float* tile, int64_t stride, int64_t channels, float* pixels) {
  // What ShortWinogradLoops::kWholeWeights has left out.
  static constexpr float kDivisors[] = {4, -6, -6, 24, 24, 1};
  for (int64_t c = 0; c < channels; c += kLanes) {
    transform<V, 6, 4, output_line>(
        [&](int i) BOXCAR_INLINE_LAMBDA {
          return floats_of(hn::BitCast(Ints(), load(tile + i * stride + c))) *
                 all(1 / (kDivisors[i / 6] * kDivisors[i % 6]));
        },
        [&](int i, V value) BOXCAR_INLINE_LAMBDA { store(value, pixels + i * channels + c); });
  }
}

ShortWinogradLoops short_loops() { return {transform_codes, transform_sums}; }

template <int kSide>
WinogradLoops loops() {
  return {kSide, transform_weights<kSide>, transform_input<kSide + 2, 2>,
          transform_output<kSide + 2, kSide>};
}
WinogradLoops strided_loops() {
  return {4, nullptr, transform_input<9, 1>, transform_output<5, 4>};
}
WinogradLoops small_loops() { return loops<4>(); }
WinogradLoops large_loops() { return loops<6>(); }

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
WinogradLoops winograd_loops(InstructionSet set, int side) {
  return side == 4 ? BOXCAR_FOR_SET(set, small_loops) : BOXCAR_FOR_SET(set, large_loops);
}
WinogradLoops strided_winograd_loops(InstructionSet set) {
  return BOXCAR_FOR_SET(set, strided_loops);
}
ShortWinogradLoops short_winograd_loops(InstructionSet set) {
  return BOXCAR_FOR_SET(set, short_loops);
}
}  // namespace boxcar::simd
#endif
