#include <optional>

#include "engine/backends/cuda/nvidia/cudnn_engines.h"
#include "engine/backends/cuda/runtime/workspace.h"
#include "engine/base/error.h"
#include "engine/base/lru_cache.h"

namespace boxcar::cuda {
namespace {

/// A few dozen for each shape of a model.
constexpr size_t kMostPlans = 2048;

class CudnnConvolver final : public Convolver {
 public:
  explicit CudnnConvolver(Stream& stream) : stream_(stream), workspace_(stream.gpu()) {
    cudnnHandle_t handle = nullptr;
    check_cudnn(cudnnCreate(&handle), "starting");
    handle_ = stream.gpu().own(handle, cudnnDestroy);
    check_cudnn(cudnnSetStream(handle, stream.handle()), "starting");
  }

  bool enqueue(const Convolution& problem, const Addresses& addresses) override {
    // A plan is found by running it, since some engines refuse a problem only then.
    bool done = false;
    const auto plan = plans_.get(problem, [&] {
      done = true;
      return first_that_runs(problem, addresses);
    });
    if (!plan) return false;
    if (!done) check_cudnn(execute(*plan, problem.epilogue, addresses), "convolving");
    stream_.keep(plan);
    return true;
  }

 private:
  std::shared_ptr<const Descriptor> first_that_runs(const Convolution& problem,
                                                    const Addresses& addresses) {
    stream_.refuse_capture();
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operations(problem))
        .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_.get());
    const bool described = graph.try_to_finalize();

    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& config :
           described ? suggest(graph, mode, problem.precision) : std::vector<Descriptor>()) {
        const std::optional<Descriptor> plan = make_plan(config);
        if (!plan) continue;
        const cudnnStatus_t status = execute(*plan, problem.epilogue, addresses);
        if (status == CUDNN_STATUS_SUCCESS) return std::make_shared<const Descriptor>(*plan);
        check_cudnn_memory(status);
        stream_.wait();  // It fails if the GPU is at fault, and not the engine.
      }
      // A plain kernel and our own epilogue beat the last resorts.
      if (problem.epilogue != Epilogue()) return nullptr;
    }
    fail(Code::kUnsupported, "cuDNN has no kernel for this convolution in ",
         to_string(problem.precision), " (", last_cudnn_error(),
         "); try another --precision, or --device cpu");
  }

  static std::vector<Descriptor> suggest(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                         Precision precision) {
    return fit_configs(Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                           .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                           .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode),
                       precision);
  }

  std::optional<Descriptor> make_plan(const Descriptor& config) {
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_.get())
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {config});
    if (!plan.try_to_finalize()) return std::nullopt;
    int64_t bytes = 0;
    plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
    return workspace_.grow_to(bytes) ? std::optional(plan) : std::nullopt;
  }

  cudnnStatus_t execute(const Descriptor& plan, const Epilogue& epilogue,
                        const Addresses& at) const {
    std::vector<int64_t> ids = {kInputId, kWeightsId, kResultId};
    std::vector<const void*> pointers = {at.input, at.weights, at.result};
    const auto add = [&](TensorId id, const void* pointer) {
      ids.push_back(id);
      pointers.push_back(pointer);
    };
    if (epilogue.residual) add(kResidualId, at.residual);
    if (epilogue.bias) add(kBiasId, at.bias);
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace_.data())
        .finalize();
    return cudnnBackendExecute(handle_.get(), plan.get(), pack.get());
  }

  Stream& stream_;
  Workspace workspace_;
  std::shared_ptr<cudnnContext> handle_;
  /// Not shared with other streams, since running a plan is not thread-safe for every engine.
  LruCache<Convolution, std::shared_ptr<const Descriptor>> plans_{kMostPlans};
};

}  // namespace

std::unique_ptr<Convolver> make_convolver(Stream& stream) {
  return std::make_unique<CudnnConvolver>(stream);
}

}  // namespace boxcar::cuda
