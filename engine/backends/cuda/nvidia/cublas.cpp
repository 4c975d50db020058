#include <cublasLt.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "engine/backends/cuda/runtime/libraries.h"
#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

/// What NVIDIA recommends for Hopper and later.
constexpr size_t kWorkspaceBytes = size_t{32} << 20U;

void check_memory(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) check(cudaErrorMemoryAllocation, "multiplying");
}

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  check_memory(status);
  fail(Code::kInternal, "cuBLASLt failed while ", doing, ": ", cublasLtGetStatusString(status));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  check_cublas(create(&handle, arguments...), "setting up a product");
  return {handle, destroy};
}

/// An attribute's size is checked, so `value` must have the very type that the header gives.
template <class Set, class Object, class Attribute, class Value>
void set(Set setter, const Object& object, Attribute attribute, Value value) {
  check_cublas(setter(object.get(), attribute, static_cast<const void*>(&value), sizeof value),
               "describing a product");
}

Owned<cublasLtMatrixLayout_t> describe(const Product::Matrix& matrix, int32_t batch) {
  const cudaDataType type = matrix.precision == Precision::kF32   ? CUDA_R_32F
                            : matrix.precision == Precision::kF16 ? CUDA_R_16F
                                                                  : CUDA_R_16BF;
  auto layout = make(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type, matrix.rows,
                     matrix.columns, matrix.leading);
  if (batch > 1) {
    const auto setter = cublasLtMatrixLayoutSetAttribute;
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  }
  return layout;
}

/// In bytes, of every column of every matrix of the batch.
uint32_t alignment_of(const Product::Matrix& matrix) {
  const int64_t size = matrix.precision == Precision::kF32 ? 4 : 2;
  return std::gcd(std::gcd(matrix.leading, matrix.batch_stride) * size, kLibraryAlignment);
}

/// Threads may share it. It is never destroyed, since that waits for the whole GPU.
cublasLtHandle_t handle_of(const Gpu& gpu) {
  static auto& mutex = *new std::mutex;
  static auto& handles = *new std::map<int, cublasLtHandle_t>;
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[gpu.index];
  if (handle == nullptr) check_cublas(cublasLtCreate(&handle), "starting");
  return handle;
}

/// Some versions give wrong results where the parts of a split sum differ in length.
bool splits_evenly(const cublasLtMatmulAlgo_t& algorithm, int64_t depth) {
  int32_t parts = 0;
  size_t written = 0;
  check_cublas(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                                    &parts, sizeof parts, &written),
               "reading a plan");
  return parts <= 1 || depth % parts == 0;
}

bool uses_tensor_cores(const cublasLtMatmulAlgo_t& algorithm) {
  uint64_t flags = 0;
  size_t written = 0;
  check_cublas(cublasLtMatmulAlgoCapGetAttribute(&algorithm, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
                                                 &flags, sizeof flags, &written),
               "reading a plan");
  return (flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK) != 0;
}

struct Description {
  // CUBLAS_COMPUTE_32F leaves f32 inputs whole, and gives narrower ones to the tensor cores.
  explicit Description(const Product& problem)
      : operation(make(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F,
                       CUDA_R_32F)),
        a(describe(problem.a, problem.batch)),
        b(describe(problem.b, problem.batch)),
        d(describe(problem.d, problem.batch)) {
    const Epilogue& last = problem.epilogue;
    const uint32_t epilogue =
        last.bias ? (last.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                  : (last.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT);
    const int32_t transpose = problem.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, transpose);
  }

  void set_bias(const void* bias) const {
    if (bias == nullptr) return;
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a;
  Owned<cublasLtMatrixLayout_t> b;
  Owned<cublasLtMatrixLayout_t> d;
};

class CublasPlan final : public LibraryPlan {
 public:
  CublasPlan(const Gpu& gpu, const Product& problem)
      : handle_(handle_of(gpu)), problem_(problem), described_(problem) {
    // The heuristic looks only at the address's alignment.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (problem.epilogue.bias) described_.set_bias(reinterpret_cast<void*>(kLibraryAlignment));

    // A sum that is split is put together in float32, and in a fixed order.
    suggest(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    if (choices_.empty()) suggest(CUBLASLT_REDUCTION_SCHEME_NONE);
    has_kernel = !choices_.empty();
    on_tensor_cores = has_kernel && uses_tensor_cores(choices_[0].algo);
  }

  bool enqueue(LibraryState& state, const Addresses& at) override {
    described_.set_bias(at.bias);
    const float one = 1;
    const float beta = problem_.epilogue.residual ? 1 : 0;
    for (; !choices_.empty(); choices_.erase(choices_.begin())) {
      const size_t bytes = choices_[0].workspaceSize;
      if (!state.make_room(bytes)) check(cudaErrorMemoryAllocation, "multiplying");
      const auto& [operation, a, b, d] = described_;
      const cublasStatus_t status = cublasLtMatmul(
          handle_, operation.get(), &one, at.weights, a.get(), at.input, b.get(), &beta,
          problem_.epilogue.residual ? at.residual : at.result, d.get(), at.result, d.get(),
          &choices_[0].algo, state.workspace.data(), bytes, state.stream.handle());
      if (status == CUBLAS_STATUS_SUCCESS) return true;
      check_memory(status);
      state.stream.refuse_capture();
      state.stream.check_gpu();  // It fails if the GPU is at fault, and not the kernel.
      refusal = cublasLtGetStatusString(status);
    }
    return has_kernel = false;
  }

 private:
  void suggest(uint32_t ways_to_split) {
    const auto wishes = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, ways_to_split);
    // It would otherwise count on 256 bytes.
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem_.a));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem_.b));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem_.d));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem_.d));

    constexpr int kChoices = 4;
    int found = 0;
    choices_.resize(kChoices);
    const auto& [operation, a, b, d] = described_;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle_, operation.get(), a.get(), b.get(), d.get(), d.get(),
                                       wishes.get(), kChoices, choices_.data(), &found);
    check_memory(status);
    refusal = cublasLtGetStatusString(status == CUBLAS_STATUS_SUCCESS ? CUBLAS_STATUS_NOT_SUPPORTED
                                                                      : status);
    choices_.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
    std::erase_if(choices_, [depth = problem_.b.rows](const auto& choice) {
      return choice.state != CUBLAS_STATUS_SUCCESS || !splits_evenly(choice.algo, depth);
    });
  }

  cublasLtHandle_t handle_;
  Product problem_;
  Description described_;
  std::vector<cublasLtMatmulHeuristicResult_t> choices_;
};

}  // namespace

std::unique_ptr<LibraryPlan> make_library_plan(Gpu& gpu, const Product& problem) {
  return std::make_unique<CublasPlan>(gpu, problem);
}

size_t cublas_version() { return cublasLtGetVersion(); }

}  // namespace boxcar::cuda
