// The entry of libboxcar_cuda.so.

#include "engine/backends/cuda/cuda_backend.h"
#include "engine/base/error.h"
#include "preprocessing/cuda/prepare.h"
#include "preprocessing/device/device.h"

namespace boxcar {
namespace {

constexpr int kFirstWithBF16 = 80;

class CudaDevice final : public Device {
 public:
  CudaDevice(cuda::Gpu& gpu, Precision wanted) : gpu_(gpu) {
    if (wanted == Precision::kBF16 && gpu.capability < kFirstWithBF16) {
      fail(Code::kUnsupported, "the ", gpu.name, " has no bfloat16; use --precision f16");
    }
    if (wanted == Precision::kBF16 && gpu.code_capability < kFirstWithBF16) {
      fail(Code::kUnsupported, "this build is for sm_", gpu.code_capability,
           ", which has no bfloat16; run `make build`, or use --precision f16");
    }
    name = cat("cuda:", gpu.index);
    hardware = gpu.name;
    precision = wanted;
    backend = make_cuda_backend(gpu, wanted);
    memory = gpu.total_bytes;
    of_its_kind = cuda::Gpu::count();
  }

  void prepare(const Recipe& recipe, const Image& image, Queue& queue,
               const TensorView& input) const override {
    cuda::prepare_image(recipe, image, static_cast<cuda::CudaQueue&>(queue), input);
  }

  std::optional<GpuUsage> usage() const override {
    return GpuUsage{memory,
                    memory - gpu_.free_bytes(),
                    gpu_.allocated_bytes(),
                    gpu_.busy_seconds(),
                    gpu_.graph_launches,
                    gpu_.slow_plans};
  }
  std::string failure() const override { return cuda::lasting_failure(); }

 private:
  cuda::Gpu& gpu_;
};

}  // namespace

extern "C" OpenCuda boxcar_open_cuda;

// The two sides share C++ types, which only one version's builds agree on.
void boxcar_open_cuda(const char* version, int index, Precision precision,
                      std::shared_ptr<const Device>* device) {
  if (std::string_view(version) != BOXCAR_VERSION) {
    fail(Code::kUnsupported,
         "the CUDA backend is of version " BOXCAR_VERSION ", and the program of ", version,
         "; build both anew");
  }
  *device = std::make_shared<CudaDevice>(cuda::Gpu::open(index), precision);
}

}  // namespace boxcar
