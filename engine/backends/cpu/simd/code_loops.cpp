#include <algorithm>
#include <type_traits>

#include "engine/backends/cpu/simd/narrow.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/backends/cpu/simd/code_loops.cpp"
#include <hwy/foreach_target.h>

#include "engine/backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace boxcar::simd::HWY_NAMESPACE {
namespace {

enum class Ending { kFloor, kHard, kSmooth };

/// kVectors vectors of every row, from `at` on. `Residual` may be void.
template <class Input, class Residual, class Output, Ending kEnding, int kVectors, class Access>
HWY_INLINE void rescale_columns(const Rescale& job, std::span<const RescaleRow> rows, int64_t first,
                                int64_t at, Access part) {
  constexpr bool kCoded = std::is_same_v<Output, uint8_t>;
  V scale[kVectors], bias[kVectors], residual_scale[kVectors], last[kVectors], inverse[kVectors];
  BOXCAR_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int64_t column = first + at + v * kLanes;
    scale[v] = load(job.scales + column);
    bias[v] = load(job.biases + column);
    residual_scale[v] = load(job.residual_scales + column);
    last[v] = load((kEnding == Ending::kFloor ? job.floors : job.zeros) + column);
    inverse[v] = load(job.inverses + column);
  }
  const Activation activation = job.activation;
  const float* last_biases = kEnding == Ending::kFloor ? nullptr : job.last_biases;
  for (const RescaleRow row : rows) {
    BOXCAR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t i = at + v * kLanes;
      V x = hn::MulAdd(part.load(static_cast<const Input*>(row.input) + i), scale[v], bias[v]);
      const auto add_residual = [&]() BOXCAR_INLINE_LAMBDA {
        if constexpr (!std::is_void_v<Residual>) {
          const V residual = part.load(static_cast<const Residual*>(row.residual) + i);
          x = hn::MulAdd(residual, residual_scale[v], x);
          if (last_biases != nullptr) x += load(last_biases + first + i);
        }
      };
      if (last_biases == nullptr) add_residual();
      if constexpr (kEnding == Ending::kFloor) {
        x = hn::Max(last[v], x);
      } else {
        x = kEnding == Ending::kHard ? activated(activation, x) : smoothly_activated(activation, x);
        if (last_biases != nullptr) add_residual();
        if constexpr (kCoded) x = hn::Max(all(0), hn::MulAdd(x, inverse[v], last[v]));
      }
      part.store(kCoded ? hn::Min(x, all(255)) : x, static_cast<Output*>(row.output) + i);
    }
  }
}

template <class Input, class Residual, class Output, Ending kEnding>
void rescale(const Rescale& job, std::span<const RescaleRow> rows, int64_t first, int64_t columns) {
  constexpr int kVectors = kEnding == Ending::kSmooth ? 1 : kPanelVectors;
  int64_t at = 0;
  for (; kVectors > 1 && at + kVectors * kLanes <= columns; at += kVectors * kLanes) {
    rescale_columns<Input, Residual, Output, kEnding, kVectors>(job, rows, first, at, Whole{});
  }
  each_vector(at, columns, [&](int64_t i, auto part) BOXCAR_INLINE_LAMBDA {
    rescale_columns<Input, Residual, Output, kEnding, 1>(job, rows, first, i, part);
  });
}

/// Settles the loop's parameters one after another.
template <class... Settled>
RescaleLoop rescale_for(const RescaleForm& form) {
  constexpr size_t kCount = sizeof...(Settled);
  if constexpr (kCount == 3) {
    if (is_smooth(form.activation)) return rescale<Settled..., Ending::kSmooth>;
    const bool floors = !form.adds_last && (form.activation == Activation::kNone ||
                                            form.activation == Activation::kRelu);
    return floors ? rescale<Settled..., Ending::kFloor> : rescale<Settled..., Ending::kHard>;
  } else {
    if constexpr (kCount == 0) {
      if (form.input == Stored::kSums) return rescale_for<int32_t>(form);
    } else if constexpr (kCount == 1) {
      if (!form.has_residual) return rescale_for<Settled..., void>(form);
    }
    const Stored next = kCount == 0 ? form.input : kCount == 1 ? form.residual : form.output;
    return next == Stored::kCodes ? rescale_for<Settled..., uint8_t>(form)
                                  : rescale_for<Settled..., float>(form);
  }
}

void maximum(CodePixels pixels, int64_t channels, uint8_t* output) {
  const hn::CappedTag<uint8_t, 32> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(bytes));
  int64_t c = 0;
  for (; c + lanes <= channels; c += lanes) {
    auto largest = hn::Zero(bytes);
    for (const uint8_t* pixel : pixels) largest = hn::Max(largest, hn::LoadU(bytes, pixel + c));
    hn::StoreU(largest, bytes, output + c);
  }
  for (; c < channels; ++c) {
    output[c] = 0;
    for (const uint8_t* pixel : pixels) output[c] = std::max(output[c], pixel[c]);
  }
}

CodeLoops loops() {
  return {rescale_for<>, maximum, weighted_sum<uint8_t>, weighted_sum<float, int32_t>};
}

}  // namespace
}  // namespace boxcar::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace boxcar::simd {
CodeLoops code_loops(InstructionSet set) { return BOXCAR_FOR_SET(set, loops); }
}  // namespace boxcar::simd
#endif
