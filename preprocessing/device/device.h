#pragma once

#include <memory>
#include <optional>
#include <string>

#include "engine/backends/backend.h"
#include "preprocessing/device/image.h"
#include "preprocessing/recipe/recipe.h"

namespace boxcar {

struct GpuUsage {
  size_t total_bytes = 0;
  size_t used_bytes = 0;    ///< By all processes.
  size_t own_bytes = 0;     ///< By this one's weights, arenas and plans.
  double busy_seconds = 0;  ///< With at least one batch under way.
  int64_t graph_launches = 0;
  /// Layers for which NVIDIA's library had no fused kernel, or none for the tensor cores.
  int64_t slow_plans = 0;
};

/// Where models run, from pixels to boxes. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  /// Carries out `recipe`, and writes every element of `input`, which is f32 [1, 3, recipe.padded]
  /// in the backend's memory and either layout.
  virtual void prepare(const Recipe& recipe, const Image& image, Queue& queue,
                       const TensorView& input) const = 0;

  virtual std::optional<GpuUsage> usage() const { return std::nullopt; }
  /// What has put it out of order for the rest of the process, or "".
  virtual std::string failure() const { return ""; }

  std::string name;      ///< "cpu" or "cuda:0".
  std::string hardware;  ///< "avx2" or "NVIDIA H100".
  Precision precision = Precision::kF32;
  std::shared_ptr<const Backend> backend;
  size_t memory = 0;    ///< Of its own; 0 if it has the host's.
  int of_its_kind = 1;  ///< How many the machine has.
};

using DeviceHandle = std::shared_ptr<const Device>;

/// What libboxcar_cuda.so exports as kOpenCuda. It fails with the cause and the cure.
using OpenCuda = void(const char* version, int index, Precision precision,
                      std::shared_ptr<const Device>* device);
inline constexpr const char* kOpenCuda = "boxcar_open_cuda";

}  // namespace boxcar
