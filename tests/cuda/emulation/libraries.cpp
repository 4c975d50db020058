// The stand-in for cuDNN and cuBLASLt. It holds each call to their rules, and then does it in plain
// loops.

#include "engine/backends/cuda/runtime/libraries.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <filesystem>
#include <optional>
#include <thread>
#include <vector>

#include "tests/cuda/emulation/machine.h"

namespace boxcar::cuda {
namespace {

using emulation::expect;
using emulation::machine;

int calls_under_way = 0;

/// A tensor that a library was handed.
class Operand {
 public:
  Operand(const void* data, int64_t count, Precision precision)
      : data_(const_cast<void*>(data)), count_(count), precision_(precision) {
    expect(reinterpret_cast<uintptr_t>(data) % kLibraryAlignment == 0, "an operand is not aligned");
    expect(count > 0 && emulation::is_device_memory(data, bytes()),
           "an operand is empty, or not in an allocation");
  }

  bool overlaps(const Operand& other) const {
    const auto* mine = static_cast<const char*>(data_);
    const auto* theirs = static_cast<const char*>(other.data_);
    return mine < theirs + other.bytes() && theirs < mine + bytes();
  }

  float operator[](int64_t i) const {
    if (precision_ == Precision::kF32) return static_cast<const float*>(data_)[i];
    const uint16_t bits = static_cast<const uint16_t*>(data_)[i];
    return precision_ == Precision::kF16 ? __half2float({bits})
                                         : __uint_as_float(unsigned{bits} << 16U);
  }
  std::vector<float> widened() const {
    std::vector<float> all(count_);
    for (int64_t i = 0; i < count_; ++i) all[i] = (*this)[i];
    return all;
  }
  void set(int64_t i, float value) const {
    if (precision_ == Precision::kF32) {
      static_cast<float*>(data_)[i] = value;
    } else {
      static_cast<uint16_t*>(data_)[i] = precision_ == Precision::kF16
                                             ? __float2half_rn(value).bits
                                             : __float2bfloat16_rn(value).bits;
    }
  }

 private:
  size_t bytes() const { return count_ * (precision_ == Precision::kF32 ? 4 : 2); }

  void* data_;
  int64_t count_;
  Precision precision_;
};

/// Where sums go.
class Result {
 public:
  Result(const Epilogue& epilogue, const Addresses& at, int64_t count, int64_t channels,
         Precision precision, std::vector<Operand> inputs)
      : result_(at.result, count, precision), relu_(epilogue.relu) {
    if (epilogue.residual) inputs.push_back(residual_.emplace(at.residual, count, precision));
    if (epilogue.bias) inputs.push_back(bias_.emplace(at.bias, channels, precision));
    for (const Operand& input : inputs)
      expect(!result_.overlaps(input), "a result overlaps an operand");
  }

  void set(int64_t at, int64_t channel, float sum) const {
    if (residual_) sum += (*residual_)[at];
    if (bias_) sum += (*bias_)[channel];
    result_.set(at, relu_ ? std::max(sum, 0.0F) : sum);
  }

 private:
  Operand result_;
  std::optional<Operand> residual_;
  std::optional<Operand> bias_;
  bool relu_;
};

/// Whole models spend their time here, so it is left to the vector units, unchecked. Its operands
/// are copies.
__attribute__((no_sanitize("address", "undefined"))) float dot(const float* a, const float* b,
                                                               int64_t count) {
  using Four = float __attribute__((vector_size(16), aligned(4)));
  Four sums[4] = {};
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    const auto* p = reinterpret_cast<const Four*>(a + i);
    const auto* q = reinterpret_cast<const Four*>(b + i);
    sums[0] += p[0] * q[0];
    sums[1] += p[1] * q[1];
    sums[2] += p[2] * q[2];
    sums[3] += p[3] * q[3];
  }
  const Four all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  float sum = (all[0] + all[1]) + (all[2] + all[3]);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

/// Returns its number of elements.
int64_t expect_channels_last(const Convolution::Axes& axes) {
  const auto [n, c, h, w] = axes.extents;
  expect(n > 0 && c > 0 && h > 0 && w > 0, "cuDNN takes no empty tensor");
  expect(axes.strides == std::array<int64_t, 4>{h * w * c, 1, w * c, c},
         "a tensor is not packed channels-last");
  return n * c * h * w;
}

void convolve(const Convolution& problem, const Addresses& at) {
  const auto [images, channels, height, width] = problem.input.extents;
  const auto [filters, depth, taps_down, taps_across] = problem.weights.extents;
  const Operand x(at.input, expect_channels_last(problem.input), problem.precision);
  const Operand w(at.weights, expect_channels_last(problem.weights), problem.precision);
  const int64_t groups = channels / depth;
  expect(groups * depth == channels && filters % groups == 0, "the channels make no groups");
  expect(problem.pad >= 0 && problem.stride > 0 && problem.dilation > 0, "the window is wrong");
  const auto places = [&](int64_t extent, int64_t taps) {
    return (extent + 2 * problem.pad - (taps - 1) * problem.dilation - 1) / problem.stride + 1;
  };
  const int64_t rows = places(height, taps_down);
  const int64_t columns = places(width, taps_across);
  expect(problem.result.extents == std::array{images, filters, rows, columns},
         "the result has the wrong shape");
  const Result y(problem.epilogue, at, expect_channels_last(problem.result), filters,
                 problem.precision, {x, w});

  const std::vector<float> input = x.widened();
  const std::vector<float> weights = w.widened();
  std::vector<float> window(taps_down * taps_across * depth);
  for (int64_t index = 0; index < images * rows * columns * groups; ++index) {
    const int64_t pixel = index / groups;
    const int64_t group = index % groups;
    for (int64_t tap = 0; tap < taps_down * taps_across; ++tap) {
      const int64_t row = pixel / columns % rows * problem.stride - problem.pad +
                          tap / taps_across * problem.dilation;
      const int64_t column =
          pixel % columns * problem.stride - problem.pad + tap % taps_across * problem.dilation;
      if (row < 0 || row >= height || column < 0 || column >= width) {
        std::fill_n(&window[tap * depth], depth, 0.0F);
      } else {
        const int64_t source = (pixel / columns / rows * height + row) * width + column;
        std::copy_n(&input[source * channels + group * depth], depth, &window[tap * depth]);
      }
    }
    for (int64_t k = group * filters / groups; k < (group + 1) * filters / groups; ++k) {
      y.set(pixel * filters + k, k,
            dot(window.data(), &weights[k * window.size()], std::ssize(window)));
    }
  }
}

/// The elements from its first to its last.
int64_t span_of(const Product::Matrix& matrix, int32_t batch) {
  expect(matrix.rows > 0 && matrix.columns > 0 && batch > 0, "a matrix is empty");
  expect(matrix.leading >= matrix.rows && matrix.batch_stride >= 0, "a matrix's columns overlap");
  expect(batch == 1 || matrix.batch_stride > 0, "a batch has a stride of zero");
  return (batch - 1) * matrix.batch_stride + (matrix.columns - 1) * matrix.leading + matrix.rows;
}

void multiply(const Product& problem, const Addresses& at) {
  const auto& [a, b, d, transposed, batch, epilogue] = problem;
  const int64_t depth = b.rows;
  expect((transposed ? a.rows : a.columns) == depth &&
             (transposed ? a.columns : a.rows) == d.rows && b.columns == d.columns,
         "the matrices do not fit each other");
  expect(
      a.precision == b.precision && (d.precision == a.precision || d.precision == Precision::kF32),
      "cuBLASLt has no such mix of precisions");
  expect(batch == 1 || d.batch_stride >= d.columns * d.leading, "the results overlap");
  expect(batch < 1 << 16, "cuBLASLt takes no batch that long");
  const Operand left(at.weights, span_of(a, batch), a.precision);
  const Operand right(at.input, span_of(b, batch), b.precision);
  const Result result(epilogue, at, span_of(d, batch), d.rows, d.precision, {left, right});

  const std::vector<float> columns = right.widened();
  std::vector<float> row(depth);
  for (int64_t n = 0; n < batch; ++n) {
    for (int64_t i = 0; i < d.rows; ++i) {
      for (int64_t k = 0; k < depth; ++k) {
        row[k] = left[n * a.batch_stride + (transposed ? i * a.leading + k : k * a.leading + i)];
      }
      for (int64_t j = 0; j < d.columns; ++j) {
        result.set(n * d.batch_stride + j * d.leading + i, i,
                   dot(row.data(), &columns[n * b.batch_stride + j * b.leading], depth));
      }
    }
  }
}

template <class Problem, void (*kSolve)(const Problem&, const Addresses&)>
class StandIn final : public LibraryPlan {
 public:
  explicit StandIn(const Problem& problem) : problem_(problem) {
    const char* slow = machine().slow_plan;
    while (slow != nullptr && std::filesystem::exists(slow))
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ++machine().library_plans;
    on_tensor_cores = has_kernel = true;
  }

  /// A call has a beginning and an end, between which other streams have turns, and it keeps a
  /// mark in its workspace meanwhile.
  bool enqueue(LibraryState& state, const Addresses& addresses) override {
    if (!state.make_room(sizeof(void*))) check(cudaErrorMemoryAllocation, "multiplying");
    if (problem_.epilogue != Epilogue()) {
      if (!machine().fuses) return false;
      ++machine().fused_calls;
    }
    auto* mark = reinterpret_cast<void**>(state.workspace.data());
    emulation::launch(state.stream.handle(), [=] {
      if (calls_under_way++ > 0) ++machine().overlapping_calls;
      *mark = addresses.result;
    });
    emulation::enqueue(state.stream.handle(), [=, problem = problem_] {
      expect(*mark == addresses.result, "two calls share a workspace");
      kSolve(problem, addresses);
      --calls_under_way;
    });
    return true;
  }

 private:
  Problem problem_;
};

}  // namespace

std::unique_ptr<LibraryPlan> make_library_plan(Gpu& /*gpu*/, const Convolution& problem) {
  return std::make_unique<StandIn<Convolution, convolve>>(problem);
}

std::unique_ptr<LibraryPlan> make_library_plan(Gpu& /*gpu*/, const Product& problem) {
  return std::make_unique<StandIn<Product, multiply>>(problem);
}

size_t cublas_version() { return machine().cublas_version; }

}  // namespace boxcar::cuda
