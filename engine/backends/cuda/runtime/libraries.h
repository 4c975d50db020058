#pragma once

#include <array>
#include <memory>

#include "engine/backends/cuda/runtime/stream.h"
#include "engine/backends/cuda/runtime/workspace.h"
#include "engine/tensor/tensor_type.h"

// The seam before cuDNN and cuBLASLt, in their own terms. nvidia/ calls them, and the tests link a
// stand-in. Both sum in float32, and neither rounds an f32 input to TF32.

namespace boxcar::cuda {

/// What follows the sums, in this order. The residual is stored as the result is, and the bias has
/// its precision.
struct Epilogue {
  bool residual = false;
  bool bias = false;
  bool relu = false;

  auto operator<=>(const Epilogue&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Device memory, each on a multiple of kLibraryAlignment. The result overlaps none of the others.
struct Addresses {
  const void* weights = nullptr;  ///< A product's A.
  const void* input = nullptr;    ///< A product's B.
  const void* residual = nullptr;
  const void* bias = nullptr;
  void* result = nullptr;
};
inline constexpr int kLibraryAlignment = 16;

/// A cross-correlation, in as many groups as the input has channels for each of the weights'.
struct Convolution {
  /// In the order N, C, H, W.
  struct Axes {
    std::array<int64_t, 4> extents;
    std::array<int64_t, 4> strides;

    auto operator<=>(const Axes&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Precision precision = Precision::kF32;
  Axes input;
  Axes weights;
  Axes result;
  int64_t pad = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  Epilogue epilogue;

  auto operator<=>(const Convolution&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// D = A B, or A^T B, for each of a batch. The bias has an element for each row of D. No stride of
/// a batch is zero, which some versions of cuBLASLt get wrong.
struct Product {
  /// Below 2^16, and a multiple of eight, so that the parts of a longer one stay aligned.
  static constexpr int32_t kMostBatch = 65528;

  /// Column-major.
  struct Matrix {
    Precision precision = Precision::kF32;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t leading = 0;
    int64_t batch_stride = 0;

    auto operator<=>(const Matrix&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  Matrix a;
  Matrix b;
  Matrix d;
  bool transpose_a = false;
  int32_t batch = 1;
  Epilogue epilogue;

  auto operator<=>(const Product&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// What the libraries keep for one stream.
struct LibraryState {
  explicit LibraryState(Stream& stream) : stream(stream), workspace(stream.gpu()) {}

  /// False if there is no room for that.
  bool make_room(size_t workspace_bytes) {
    if (!workspace.holds(workspace_bytes)) stream.refuse_capture();
    return workspace.grow_to(workspace_bytes);
  }

  Stream& stream;
  Workspace workspace;
  std::shared_ptr<void> cudnn;  ///< Its handle, once one is needed.
};

/// A library's kernels for one problem, best first. It is for one thread at a time, on any stream
/// of its GPU.
class LibraryPlan {
 public:
  virtual ~LibraryPlan() = default;

  /// Some kernels refuse a problem only when they are run, and those it drops. It returns false if
  /// none is left, and then clears `has_kernel` and sets `refusal`.
  virtual bool enqueue(LibraryState& state, const Addresses& addresses) = 0;

  bool has_kernel = false;
  bool on_tensor_cores = false;
  std::string refusal;
};

/// These take up to tens of milliseconds. They are thread-safe, and enqueue nothing.
std::unique_ptr<LibraryPlan> make_library_plan(Gpu& gpu, const Convolution& problem);
std::unique_ptr<LibraryPlan> make_library_plan(Gpu& gpu, const Product& problem);

/// Such as 130300 for 13.3.0.
size_t cublas_version();

}  // namespace boxcar::cuda
