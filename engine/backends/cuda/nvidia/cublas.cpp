#include <cublasLt.h>

#include <numeric>

#include "engine/backends/cuda/runtime/libraries.h"
#include "engine/base/error.h"
#include "engine/base/lru_cache.h"

namespace boxcar::cuda {
namespace {

/// What NVIDIA recommends for Hopper and later.
constexpr size_t kWorkspaceBytes = size_t{32} << 20U;
/// A few dozen for each shape of a model.
constexpr size_t kMostPlans = 4096;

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
  check_cublas(setter(object.get(), attribute, &value, sizeof value), "describing a product");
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

struct Plan {
  // CUBLAS_COMPUTE_32F leaves f32 inputs whole, and gives narrower ones to the tensor cores.
  explicit Plan(const Product& problem)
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
  /// The heuristic's, best first. Those that turn out not to be supported are dropped.
  std::vector<cublasLtMatmulHeuristicResult_t> choices;
  cublasStatus_t refusal = CUBLAS_STATUS_NOT_SUPPORTED;
};

class CublasMultiplier final : public Multiplier {
 public:
  explicit CublasMultiplier(Stream& stream)
      : stream_(stream),
        handle_(stream.gpu().own(make(cublasLtCreate, cublasLtDestroy).release(), cublasLtDestroy)),
        workspace_(stream.gpu().allocate(kWorkspaceBytes)) {}

  bool enqueue(const Product& problem, const Addresses& at) override {
    const auto plan = plans_.get(problem, [&] { return make_plan(problem, at.bias); });
    plan->set_bias(at.bias);
    const float one = 1;
    const float beta = problem.epilogue.residual ? 1 : 0;
    for (auto& choices = plan->choices; !choices.empty(); choices.erase(choices.begin())) {
      const cublasStatus_t status = cublasLtMatmul(
          handle_.get(), plan->operation.get(), &one, at.weights, plan->a.get(), at.input,
          plan->b.get(), &beta, problem.epilogue.residual ? at.residual : at.result, plan->d.get(),
          at.result, plan->d.get(), &choices[0].algo, workspace_.data(), kWorkspaceBytes,
          stream_.handle());
      if (status == CUBLAS_STATUS_SUCCESS) return true;
      check_memory(status);
      stream_.refuse_capture();
      stream_.wait();  // It fails if the GPU is at fault, and not the kernel.
      plan->refusal = status;
    }
    if (problem.epilogue != Epilogue()) return false;
    fail(Code::kUnsupported, "cuBLASLt has no kernel for this product in ",
         to_string(problem.a.precision), " (", cublasLtGetStatusString(plan->refusal),
         "); try another --precision, or --device cpu");
  }

 private:
  std::shared_ptr<Plan> make_plan(const Product& problem, const void* bias) const {
    stream_.refuse_capture();
    auto plan = std::make_shared<Plan>(problem);
    plan->set_bias(bias);  // The heuristic looks at its alignment.
    const auto wishes = make(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      set(cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    // A sum that is split is put together in float32, and in a fixed order.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    // It would otherwise count on 256 bytes.
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem.a));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem.b));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem.d));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem.d));

    constexpr int kChoices = 4;
    int found = 0;
    plan->choices.resize(kChoices);
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), plan->operation.get(), plan->a.get(), plan->b.get(), plan->d.get(),
        plan->d.get(), wishes.get(), kChoices, plan->choices.data(), &found);
    check_memory(status);
    if (status != CUBLAS_STATUS_SUCCESS) plan->refusal = status;
    plan->choices.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
    std::erase_if(plan->choices,
                  [](const auto& choice) { return choice.state != CUBLAS_STATUS_SUCCESS; });
    return plan;
  }

  Stream& stream_;
  std::shared_ptr<cublasLtContext> handle_;
  Buffer workspace_;
  LruCache<Product, std::shared_ptr<Plan>> plans_{kMostPlans};
};

}  // namespace

std::unique_ptr<Multiplier> make_multiplier(Stream& stream) {
  return std::make_unique<CublasMultiplier>(stream);
}

}  // namespace boxcar::cuda
