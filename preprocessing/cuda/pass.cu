// A thread for each pixel. Every sum is in the order of the CPU's, and rounds where that does.

#include "preprocessing/cuda/pass.h"

#include <algorithm>

#include "engine/backends/cuda/kernels/launch.cuh"

namespace boxcar::cuda {
namespace {

__device__ int64_t offset(const Pass::Pixels& pixels, int y, int x, int c) {
  return (int64_t{y} * pixels.size.width + x) * pixels.pixel_stride + c * pixels.channel_stride;
}

template <class Weight>
__device__ Weight weight(const Pass::Axis& axis, int place, int tap) {
  return static_cast<const Weight*>(axis.weights)[int64_t{place} * axis.stride + tap];
}

__device__ int to_byte(int value) { return std::min(std::max(value, 0), 255); }

struct MakePixel : Pass {
  __device__ void operator()(int index) const {
    const int y = index / output.size.width;
    const int x = index % output.size.width;
    float pixel[3] = {};
    if (y < size.height && x < size.width) {
      for (int c = 0; c < 3; ++c) pixel[c] = sample(y, x, c);
      for (int i = 0; i < step_count; ++i) apply(steps[i], pixel);
    }
    for (int c = 0; c < 3; ++c) {
      if (output.bytes) {
        static_cast<uint8_t*>(output.data)[offset(output, y, x, c)] =
            static_cast<uint8_t>(pixel[c]);
      } else {
        static_cast<float*>(output.data)[offset(output, y, x, c)] = pixel[c];
      }
    }
  }

  __device__ int byte(int y, int x, int c) const {
    return static_cast<const uint8_t*>(input.data)[offset(input, y, x, c)];
  }
  __device__ float value(int y, int x, int c) const {
    return input.bytes ? static_cast<float>(byte(y, x, c))
                       : static_cast<const float*>(input.data)[offset(input, y, x, c)];
  }

  __device__ float sample(int y, int x, int c) const {
    const int top = down.first[y];
    const int left = across.first[x];
    if (source == Source::kWindow) return top < 0 || left < 0 ? fill[c] : value(top, left, c);
    if (source != Source::kFloats) {
      return static_cast<float>(source == Source::kOpenCv ? as_opencv(y, x, c)
                                                          : in_fixed_point(y, x, c));
    }
    float total = 0;
    for (int v = 0; v < down.taps; ++v) {
      float sum = 0;
      for (int h = 0; h < across.taps; ++h)
        sum = fmaf(value(top + v, left + h, c), weight<float>(across, x, h), sum);
      total = fmaf(sum, weight<float>(down, y, v), total);
    }
    return total;
  }

  __device__ int in_fixed_point(int y, int x, int c) const {
    const int top = down.first[y];
    const int left = across.first[x];
    int total = 1 << (down.shift - 1);
    for (int v = 0; v < down.taps; ++v) {
      int sum = 1 << (across.shift - 1);
      for (int h = 0; h < across.taps; ++h)
        sum += byte(top + v, left + h, c) * weight<int>(across, x, h);
      total += to_byte(sum >> across.shift) * weight<int>(down, y, v);
    }
    return to_byte(total >> down.shift);
  }

  /// A row keeps seven bits of fraction, and its product with a weight two.
  __device__ int as_opencv(int y, int x, int c) const {
    int total = 2;
    for (int v = 0; v < 2; ++v) {
      const int row = std::min(std::max(down.first[y] + v, 0), input.size.height - 1);
      int sum = 0;
      for (int h = 0; h < 2; ++h) {
        sum += byte(row, std::min(across.first[x] + h, input.size.width - 1), c) *
               weight<int>(across, x, h);
      }
      total += (sum >> (across.shift - 7)) * weight<int>(down, y, v) >> 16;
    }
    return to_byte(total >> 2);
  }

  __device__ static void apply(const Pointwise& step, float (&pixel)[3]) {
    using Kind = Pointwise::Kind;
    const float luma = fmaf(pixel[2], 0.114F, fmaf(pixel[1], 0.587F, pixel[0] * 0.2989F));
    const float swapped[3] = {pixel[2], pixel[1], pixel[0]};
    for (int c = 0; c < 3; ++c) {
      const float result = step.kind == Kind::kGrayscale ? luma
                           : step.kind == Kind::kSwap    ? swapped[c]
                           : step.kind == Kind::kConvert
                               ? pixel[c] * step.factor[c]
                               : (pixel[c] - step.subtracted[c]) / step.factor[c];
      pixel[c] = step.gives_bytes ? truncf(fminf(fmaxf(result, 0), 255)) : result;
    }
  }
};

}  // namespace

void enqueue(const Pass& pass, Stream& stream) {
  for_each(stream, int64_t{pass.output.size.height} * pass.output.size.width, MakePixel{pass});
}

}  // namespace boxcar::cuda
