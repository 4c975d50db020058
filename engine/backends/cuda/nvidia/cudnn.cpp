#include <cuda_runtime.h>

#include <map>
#include <optional>

#include "engine/backends/cuda/nvidia/cudnn_engines.h"
#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

/// A GPU's handle for making plans, with the sole use of it. It outlives every plan.
struct Planner {
  explicit Planner(const Gpu& gpu) {
    static auto& mutex = *new std::mutex;
    static auto& handles = *new std::map<int, cudnnHandle_t>;
    lock = std::unique_lock(mutex);
    cudnnHandle_t& own = handles[gpu.index];
    if (own == nullptr) check_cudnn(cudnnCreate(&own), "starting");
    handle = own;
  }

  std::unique_lock<std::mutex> lock;
  cudnnHandle_t handle;
};

cudnnHandle_t handle_of(LibraryState& state) {
  if (!state.cudnn) {
    state.stream.refuse_capture();
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle), "starting");
    state.cudnn = state.stream.gpu().own(handle, cudnnDestroy);
    check_cudnn(cudnnSetStream(handle, state.stream.handle()), "starting");
  }
  return static_cast<cudnnHandle_t>(state.cudnn.get());
}

class CudnnPlan final : public LibraryPlan {
 public:
  CudnnPlan(Gpu& gpu, const Convolution& problem) : gpu_(gpu), epilogue_(problem.epilogue) {
    const Planner planner(gpu);
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operations(problem))
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, planner.handle);
    const auto suggest = [&](cudnnBackendHeurMode_t mode) {
      const std::vector<Descriptor> more =
          fit_configs(Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                          .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode),
                      problem.precision);
      untried_.insert(untried_.begin(), more.rbegin(), more.rend());
    };
    if (graph.try_to_finalize()) {
      suggest(CUDNN_HEUR_MODE_A);
      // For a layer with an epilogue, we have a better way than the last resorts.
      if (epilogue_ == Epilogue()) suggest(CUDNN_HEUR_MODE_FALLBACK);
    }
    has_kernel = take_next(planner);
  }

  bool enqueue(LibraryState& state, const Addresses& addresses) override {
    do {
      if (!state.make_room(workspace_bytes_)) {
        if (untried_.empty()) check(cudaErrorMemoryAllocation, "convolving");
        continue;
      }
      const cudnnStatus_t status = execute(state, addresses);
      if (status == CUDNN_STATUS_SUCCESS) {
        has_run_ = true;
        untried_.clear();
        return true;
      }
      // Graphs may hold a kernel that has run, so that one is never dropped.
      if (has_run_) check_cudnn(status, "convolving");
      check_cudnn_memory(status);
      state.stream.refuse_capture();
      state.stream.check_gpu();  // It fails if the GPU is at fault, and not the engine.
    } while (take_next(Planner(gpu_)));
    return has_kernel = false;
  }

 private:
  /// Moves on to the best of the other configurations that cuDNN can make a plan of.
  bool take_next(const Planner& planner) {
    while (!untried_.empty()) {
      const Descriptor config = untried_.back();
      untried_.pop_back();
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, planner.handle)
          .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config});
      if (!plan.try_to_finalize()) continue;
      int64_t bytes = 0;
      plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
      if (static_cast<size_t>(bytes) > Workspace::most_bytes(gpu_)) continue;
      plan_ = plan;
      workspace_bytes_ = bytes;
      on_tensor_cores = uses_tensor_cores(config);
      return true;
    }
    refusal = last_cudnn_error();
    return false;
  }

  cudnnStatus_t execute(LibraryState& state, const Addresses& at) const {
    std::vector<int64_t> ids = {kInputId, kWeightsId, kResultId};
    std::vector<const void*> pointers = {at.input, at.weights, at.result};
    const auto add = [&](TensorId id, const void* pointer) {
      ids.push_back(id);
      pointers.push_back(pointer);
    };
    if (epilogue_.residual) add(kResidualId, at.residual);
    if (epilogue_.bias) add(kBiasId, at.bias);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, state.workspace.data())
        .finalize();
    return cudnnBackendExecute(handle_of(state), plan_->get(), pack.get());
  }

  Gpu& gpu_;
  Epilogue epilogue_;
  std::vector<Descriptor> untried_;  ///< Best last.
  std::optional<Descriptor> plan_;
  size_t workspace_bytes_ = 0;
  bool has_run_ = false;
};

}  // namespace

std::unique_ptr<LibraryPlan> make_library_plan(Gpu& gpu, const Convolution& problem) {
  return std::make_unique<CudnnPlan>(gpu, problem);
}

}  // namespace boxcar::cuda
