#include "server/devices/open_device.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <numeric>
#include <set>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/base/error.h"
#include "preprocessing/cpu/prepare.h"
#include "preprocessing/device/open_gpu.h"
#include "server/base/log.h"

namespace boxcar {
namespace {

/// A device is opened for each model, and once is enough to say a thing.
void warn_once(const std::string& warning) {
  static std::mutex mutex;
  static std::set<std::string> given;
  const std::lock_guard lock(mutex);
  if (given.insert(warning).second) log_warning(warning);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Precision factors) {
    name = "cpu";
    hardware = cpu_instruction_set();
    precision = factors;
    const CpuOptions options{.factors = factors};
    backend = make_cpu_backend(options);
    for (const std::string& warning : cpu_warnings(options)) warn_once(warning);
  }

  void prepare(const Recipe& recipe, const Image& image, Queue& /*queue*/,
               const TensorView& input) const override {
    prepare_image(recipe, image, input, 0);
  }
};

Precision parse_precision(std::string_view text) {
  using enum Precision;
  if (text == "auto") return kF32;
  for (const Precision precision : {kF32, kF16, kBF16, kInt8}) {
    if (text == to_string(precision)) return precision;
  }
  fail(Code::kInvalidArgument, "unknown precision ", quote(text),
       "; use auto, f32, f16, bf16 or int8");
}

/// Empty for all of them.
std::vector<int> parse_gpu_indices(std::string_view names) {
  if (names == "cuda") return {0};
  if (names == "cuda:all") return {};
  constexpr std::string_view kPrefix = "cuda:";
  std::vector<int> indices;
  std::string_view rest = names;
  const auto require_known = [&](bool holds) {
    require(holds, "unknown device ", quote(names),
            "; use cpu, cuda, cuda:N, a list such as cuda:0,1, or cuda:all");
  };
  require_known(rest.starts_with(kPrefix));
  while (true) {
    if (rest.starts_with(kPrefix)) rest.remove_prefix(kPrefix.size());
    const std::string_view item = rest.substr(0, rest.find(','));
    int index = -1;
    require_known(std::from_chars(item.begin(), item.end(), index).ptr == item.end() && index >= 0);
    require(std::ranges::count(indices, index) == 0, "--device ", quote(names), " names GPU ",
            index, " twice; for more batches at once on one GPU, raise --workers");
    indices.push_back(index);
    if (item.size() == rest.size()) return indices;
    rest.remove_prefix(item.size() + 1);
  }
}

std::vector<DeviceHandle> open_gpus(std::vector<int> indices, Precision precision) {
  if (indices.empty()) {
    indices.resize(open_gpu(0, precision)->of_its_kind);
    std::iota(indices.begin(), indices.end(), 0);
  }
  std::vector<DeviceHandle> gpus;
  gpus.reserve(indices.size());
  for (const int index : indices) gpus.push_back(open_gpu(index, precision));
  return gpus;
}

}  // namespace

std::vector<DeviceHandle> open_devices(std::string_view names, std::string_view precision) {
  const Precision parsed = parse_precision(precision);
  if (names != "cpu") {
    const std::vector<int> indices = parse_gpu_indices(names);
    if (parsed == Precision::kInt8) {
      fail(Code::kUnsupported, "--precision int8 is for the CPU; on a GPU, use f16");
    }
    return with_context(cat("--device ", names), [&] { return open_gpus(indices, parsed); });
  }
  if (parsed == Precision::kF16) {
    fail(Code::kUnsupported, "--precision f16 is for a GPU; use f32 or bf16, or --device cuda");
  }
  return {std::make_shared<CpuDevice>(parsed)};
}

std::vector<DeviceHandle> open_devices_for(bool quantized, std::string_view names,
                                           std::string_view precision) {
  require(quantized || precision != "int8",
          "--precision int8 takes a quantized model, and this one is not; make one with `boxcar "
          "quantize MODEL PHOTOS --output DIR`");
  return open_devices(names,
                      quantized && names == "cpu" && precision == "auto" ? "int8" : precision);
}

}  // namespace boxcar
