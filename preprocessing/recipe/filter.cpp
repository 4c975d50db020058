#include "preprocessing/recipe/filter.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace boxcar {
namespace {

/// The most bits of fraction that let a sum over bytes fit 32 bits.
constexpr int kMostShift = 22;

/// Half the kernel's width, in pixels; 0 for the two that pick one pixel.
int radius(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kBilinear:
      return 1;
    case Interpolation::kBicubic:
      return 2;
    case Interpolation::kLanczos:
      return 3;
    default:
      return 0;
  }
}

template <class Real>
Real sinc(Real x) {
  const Real angle = x * std::numbers::pi_v<Real>;
  return x == 0 ? 1 : std::sin(angle) / angle;
}

template <class Real>
Real kernel(Resize resize, Real distance) {
  const Real x = std::abs(distance);
  if (x >= radius(resize.interpolation)) return 0;
  if (resize.interpolation == Interpolation::kBilinear) return 1 - x;
  if (resize.interpolation == Interpolation::kLanczos) return sinc(x) * sinc(x / 3);
  // Keys' cubic: torch has Pillow's constant when it antialiases, and OpenCV's when not.
  const Real a = resize.antialias ? -0.5 : -0.75;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

/// Works out weights in the precision that torch does: float for floats, double for bytes. A float
/// position near 1000 is good to only 0.0001 of a pixel, so the order of operations shows.
template <class Real>
class Weigher {
 public:
  struct Run {
    int first = 0;
    int count = 1;
  };

  Weigher(Resize resize, int input, int output)
      : resize_(resize), input_(input), scale_(static_cast<Real>(input) / output) {}

  /// Writes output `i`'s weights at the front of `weights`, which come zeroed.
  Run weigh(int i, std::span<Real> weights) {
    if (scale_ == 1 || radius(resize_.interpolation) == 0) {
      largest_ = weights[0] = 1;
      return {nearest(i), 1};
    }
    return resize_.antialias ? stretched(i, weights) : sampled(i, weights);
  }

  Real largest() const { return largest_; }

 private:
  int nearest(int i) const {
    const float offset = resize_.interpolation == Interpolation::kNearestExact ? 0.5F : 0;
    const float position = (static_cast<float>(i) + offset) * static_cast<float>(scale_);
    return std::min(static_cast<int>(position), input_ - 1);
  }

  /// When shrinking, the kernel widens to cover every pixel. At an edge it is cut and renormalised.
  Run stretched(int i, std::span<Real> weights) {
    const Real widening = std::max<Real>(scale_, 1);
    const Real support = radius(resize_.interpolation) * widening;
    const Real narrowing = 1 / widening;
    const auto center = static_cast<Real>(scale_ * (i + 0.5));
    const int first = std::max(static_cast<int>(std::floor(center - support + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(center + support + 0.5)), input_);
    const int count = std::min(end - first, static_cast<int>(weights.size()));
    Real sum = 0;
    for (int t = 0; t < count; ++t) {
      const double distance = static_cast<Real>(first + t) - center + 0.5;
      sum += weights[t] = kernel(resize_, static_cast<Real>(distance * narrowing));
    }
    for (int t = 0; t < count; ++t) largest_ = std::max(largest_, weights[t] /= sum);
    return {first, count};
  }

  /// The kernel keeps its width, and the edge's pixel stands in for those beyond it.
  Run sampled(int i, std::span<Real> weights) {
    const int reach = radius(resize_.interpolation);
    // Fused, as in torch on one thread. Its threaded bilinear kernel rounds the product first.
    Real position = std::fma(scale_, i + Real{0.5}, Real{-0.5});
    if (reach == 1) position = std::max<Real>(position, 0);
    const int left = std::min<int>(std::floor(static_cast<float>(position)), input_ - 1);
    const Real fraction = std::clamp<Real>(position - left, 0, 1);
    const int first = std::max(left + 1 - reach, 0);
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      Real& weight = weights[std::clamp(left + offset, 0, input_ - 1) - first];
      weight += kernel(resize_, offset - fraction);
      largest_ = std::max(largest_, weight);
    }
    return {first, std::min(left + reach + 1, input_) - first};
  }

  Resize resize_;
  int input_;
  Real scale_;
  Real largest_ = 0;
};

/// Gives every output the same number of taps, moving a run back where it would pass the edge.
template <class Real>
Filter<Real> real_filter(Resize resize, int input, int output, Weigher<Real>& weigher) {
  const size_t room = most_taps(resize, input, output);
  std::vector<Real> loose(room * output);
  std::vector<typename Weigher<Real>::Run> runs(output);
  Filter<Real> filter;
  for (int i = 0; i < output; ++i) {
    runs[i] = weigher.weigh(i, std::span(loose).subspan(i * room, room));
    filter.taps = std::max(filter.taps, runs[i].count);
  }
  filter.stride = filter.taps + filter.taps % 2;
  filter.first.resize(output);
  filter.weights.resize(static_cast<size_t>(filter.stride) * output);
  for (size_t i = 0; i < runs.size(); ++i) {
    filter.first[i] = std::min(runs[i].first, input - filter.taps);
    std::copy_n(&loose[i * room], runs[i].count,
                &filter.weights[i * filter.stride + runs[i].first - filter.first[i]]);
  }
  return filter;
}

template <class Weight>
Filter<Weight> quantized(Filter<double> real, int shift) {
  Filter<Weight> filter{real.taps, real.stride, std::move(real.first), {}, shift};
  filter.weights.reserve(real.weights.size());
  for (const double weight : real.weights) {
    const double scaled = weight * (1 << shift);
    filter.weights.push_back(static_cast<Weight>(scaled + std::copysign(0.5, scaled)));
  }
  return filter;
}

}  // namespace

int most_taps(Resize resize, int input, int output) {
  if (resize.arithmetic == ByteArithmetic::kOpenCv) return 2;
  const int reach = radius(resize.interpolation);
  if (input == output || reach == 0) return 1;
  const double widening = resize.antialias ? std::max(static_cast<double>(input) / output, 1.0) : 1;
  return std::min(2 * static_cast<int>(std::ceil(reach * widening)) + 1, input);
}

Filter<float> float_filter(Resize resize, int input, int output) {
  Weigher<float> weigher(resize, input, output);
  return real_filter(resize, input, output, weigher);
}

Filter<int16_t> fixed_point_filter(Resize resize, int input, int output) {
  Weigher<double> weigher(resize, input, output);
  Filter<double> real = real_filter(resize, input, output, weigher);
  // As many bits as the largest weight has room for.
  int shift = 0;
  while (shift < kMostShift && weigher.largest() * (2 << shift) + 0.5 < 32768) ++shift;
  return quantized<int16_t>(std::move(real), shift);
}

Filter<int32_t> pillow_filter(Resize resize, int input, int output) {
  Weigher<double> weigher(resize, input, output);
  return quantized<int32_t>(real_filter(resize, input, output, weigher), kMostShift);
}

Filter<int16_t> opencv_filter(Axis axis, int input, int output) {
  Filter<int16_t> filter{.taps = 2, .stride = 2, .shift = 11};
  const double scale = 1 / (static_cast<double>(output) / input);
  for (int i = 0; i < output; ++i) {
    auto position = static_cast<float>((i + 0.5) * scale - 0.5);
    // The two rows' products are truncated apart, so an edge row keeps both of its weights.
    if (axis == Axis::kAcross) position = std::clamp(position, 0.0F, static_cast<float>(input - 1));
    const float low = std::floor(position);
    const float fraction = position - low;
    filter.first.push_back(static_cast<int32_t>(low));
    for (const float weight : {1 - fraction, fraction}) {
      filter.weights.push_back(static_cast<int16_t>(std::lrint(std::ldexp(weight, filter.shift))));
    }
  }
  return filter;
}

std::vector<int32_t> window_sources(PaddingMode mode, int start, int input, int output) {
  std::vector<int32_t> sources(output);
  const int repeat = mode == PaddingMode::kSymmetric ? 1 : 0;  // Whether the edge shows twice.
  for (int i = 0; i < output; ++i) {
    const int at = start + i;
    if (at >= 0 && at < input) {
      sources[i] = at;
    } else if (mode == PaddingMode::kConstant) {
      sources[i] = -1;
    } else if (mode == PaddingMode::kEdge) {
      sources[i] = std::clamp(at, 0, input - 1);
    } else {
      sources[i] = at < 0 ? -at - repeat : 2 * (input - 1) - at + repeat;
    }
  }
  return sources;
}

}  // namespace boxcar
