#include <cstring>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm.h"

namespace boxcar::cpu {
namespace {

/// Gives the window under each output pixel as a row of a matrix.
class Windows {
 public:
  Windows(const Window& window, const Operands& io)
      : window_(window),
        input_(io.inputs[kInput].as<const float>()),
        in_(io.inputs[kInput].shape()),
        out_(io.outputs[0].shape()),
        kernel_width_(io.inputs[kWeight].dim(3)) {}

  const float* operator()(int64_t pixel, int64_t first, int64_t count, float* buffer) const {
    const int64_t line = pixel / out_.width;
    const int64_t n = line / out_.height;
    const int64_t y = line - n * out_.height;
    const int64_t x = pixel - line * out_.width;
    // Where a row of the window is clear of the padding, all its taps lie end to end.
    const bool unbroken = window_.dilation == 1 && window_.source(x, 0) >= 0 &&
                          window_.source(x, kernel_width_ - 1) < in_.width;
    const int64_t taps_in_run = unbroken ? kernel_width_ : 1;
    const int64_t run = taps_in_run * in_.channels;

    int64_t skipped = first == 0 ? 0 : first % run;
    const int64_t tap = first == 0 ? 0 : first / run * taps_in_run;
    int64_t i = tap == 0 ? 0 : tap / kernel_width_;
    int64_t j = tap - i * kernel_width_;
    for (int64_t done = 0; done < count; skipped = 0) {
      const int64_t row = window_.source(y, i);
      const int64_t column = window_.source(x, j);
      const bool inside = row >= 0 && row < in_.height && column >= 0 && column < in_.width;
      const float* from = inside ? input_ + in_.offset(n, row, column) + skipped : nullptr;
      const int64_t length = std::min(run - skipped, count - done);
      if (inside && length == count) return from;
      if (buffer == nullptr) return nullptr;
      if (inside) {
        std::memcpy(buffer + done, from, length * sizeof(float));
      } else {
        std::memset(buffer + done, 0, length * sizeof(float));
      }
      done += length;
      j += taps_in_run;
      if (j == kernel_width_) {
        j = 0;
        ++i;
      }
    }
    return buffer;
  }

 private:
  Window window_;
  const float* input_;
  MapShape in_;
  MapShape out_;
  int64_t kernel_width_;
};

/// Whether the windows, in order, are the input as it lies: single pixels, or whole images.
bool input_is_matrix(const Window& window, const Shape& input, const Shape& filter) {
  const bool pointwise = filter[2] == 1 && filter[3] == 1 && window.stride == 1;
  return window.pad == 0 && (pointwise || (filter[2] == input[2] && filter[3] == input[3]));
}

}  // namespace

Kernel make_gemm_conv(const Conv& op, const Site& site) {
  return [window = op.window, gemm = Gemm(site), loops = site.loops](const Signature& signature) {
    const bool direct =
        input_is_matrix(window, signature.inputs[kInput].shape, signature.inputs[kWeight].shape);
    const auto run = [&gemm, window, direct](const Operands& io) {
      const int64_t pixels = io.live_elements() / gemm.columns();
      if (!direct) return gemm.run(pixels, Windows(window, io), Residual(io), io);
      const auto rows = [input = io.inputs[kInput].as<const float>(), depth = gemm.depth()](
                            int64_t row, int64_t first, int64_t, float*) {
        return input + row * depth + first;
      };
      gemm.run(pixels, rows, Residual(io), io);
    };
    return Step{loops.name(direct ? "gemm" : "gemm_windows"), run,
                gemm.scratch().bytes(signature.threads)};
  };
}

}  // namespace boxcar::cpu
