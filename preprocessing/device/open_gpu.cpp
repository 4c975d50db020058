#include "preprocessing/device/open_gpu.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr const char* kCudaLibrary = "libboxcar_cuda.so";

std::filesystem::path cuda_library() {
  const char* given = std::getenv("BOXCAR_CUDA_LIBRARY");
  if (given != nullptr && *given != '\0') return std::filesystem::absolute(given);
  std::error_code ignored;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const auto built = folder / kCudaLibrary;
  const auto installed = folder.parent_path() / "lib/boxcar" / kCudaLibrary;
  return !std::filesystem::exists(built, ignored) && std::filesystem::exists(installed, ignored)
             ? installed
             : built;
}

}  // namespace

std::shared_ptr<const Device> open_gpu(int index, Precision precision) {
  const std::filesystem::path path = cuda_library();
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    fail(Code::kUnsupported, "there is no CUDA backend at ", quote(path.string()),
         "; run `make build` where the CUDA Toolkit and cuDNN are installed, and name its "
         "libboxcar_cuda.so in BOXCAR_CUDA_LIBRARY, or use --device cpu");
  }
  // Never closed, since the driver's threads outlive any model.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kOpenCuda) : nullptr;
  if (entry == nullptr) {
    fail(Code::kUnsupported, "the CUDA backend cannot be loaded: ", dlerror(),
         "; install cuBLAS and cuDNN 9, or name their folders in LD_LIBRARY_PATH");
  }
  std::shared_ptr<const Device> device;
  reinterpret_cast<OpenCuda*>(entry)(BOXCAR_VERSION, index, precision, &device);
  return device;
}

}  // namespace boxcar
