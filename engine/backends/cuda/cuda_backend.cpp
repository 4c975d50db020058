#include "engine/backends/cuda/cuda_backend.h"

#include "engine/backends/cuda/make_kernel.h"
#include "engine/backends/cuda/precision.h"
#include "engine/backends/layouts.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend(cuda::Gpu& gpu, Precision precision) : gpu_(gpu), precision_(precision) {}

  bool on_host() const override { return false; }
  TensorType input_type(TensorType type) const override { return as_map(std::move(type)); }

  void choose_storage(const Graph& graph, const Node& node, Signature& signature) const override {
    choose_layouts(node.op, signature);
    cuda::choose_precisions(graph, node, signature);
  }

  bool fuses(Activation /*activation*/) const override { return true; }
  bool adds_after_activation(const Conv& /*op*/) const override { return true; }
  bool shares_parts() const override { return true; }

  std::vector<Kernel> compile(Graph& graph, int /*threads*/) const override {
    cuda::mark_narrow_values(graph, precision_);
    cuda::CudaQueue queue(std::make_shared<cuda::Lane>(gpu_));
    WeightStore weights(graph);
    std::vector<Kernel> kernels;
    kernels.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
      kernels.push_back(with_context(node.name, [&] {
        return cuda::make_kernel({graph, node, precision_, weights, queue});
      }));
    }
    queue.finish();
    return kernels;
  }

  Buffer allocate(size_t bytes) const override { return gpu_.allocate(bytes); }
  Buffer place(const Tensor& constant) const override {
    return gpu_.place(constant.data, constant.type.bytes());
  }

  std::unique_ptr<Queue> open_queue(int /*threads*/, std::shared_ptr<void>& kept) const override {
    if (!kept) kept = std::make_shared<cuda::Lane>(gpu_);
    return std::make_unique<cuda::CudaQueue>(std::static_pointer_cast<cuda::Lane>(kept));
  }

 private:
  cuda::Gpu& gpu_;
  Precision precision_;
};

}  // namespace

std::shared_ptr<const Backend> make_cuda_backend(cuda::Gpu& gpu, Precision precision) {
  return std::make_shared<CudaBackend>(gpu, precision);
}

}  // namespace boxcar
