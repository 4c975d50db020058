#include "server/devices/open_device.h"

#include <charconv>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/base/error.h"
#include "preprocessing/cpu/prepare.h"
#include "preprocessing/device/open_gpu.h"

namespace boxcar {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Precision factors) {
    name = "cpu";
    hardware = cpu_instruction_set();
    precision = factors;
    backend = make_cpu_backend({.factors = factors});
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

int parse_gpu_index(std::string_view name) {
  if (name == "cuda") return 0;
  int index = -1;
  const char* end = name.data() + name.size();
  const bool whole =
      name.starts_with("cuda:") && std::from_chars(&name[4] + 1, end, index).ptr == end;
  require(whole && index >= 0, "unknown device ", quote(name), "; use cpu, cuda or cuda:N");
  return index;
}

}  // namespace

std::shared_ptr<const Device> open_device(std::string_view name, std::string_view precision) {
  const Precision parsed = parse_precision(precision);
  if (name != "cpu") {
    const int index = parse_gpu_index(name);
    if (parsed == Precision::kInt8) {
      fail(Code::kUnsupported, "--precision int8 is for the CPU; on a GPU, use f16");
    }
    return with_context(cat("--device ", name), [&] { return open_gpu(index, parsed); });
  }
  if (parsed == Precision::kF16) {
    fail(Code::kUnsupported, "--precision f16 is for a GPU; use f32 or bf16, or --device cuda");
  }
  return std::make_shared<CpuDevice>(parsed);
}

std::shared_ptr<const Device> open_device_for(bool quantized, std::string_view name,
                                              std::string_view precision) {
  require(quantized || precision != "int8",
          "--precision int8 takes a quantized model, and this one is not; make one with `boxcar "
          "quantize MODEL PHOTOS --output DIR`");
  return open_device(name, quantized && name == "cpu" && precision == "auto" ? "int8" : precision);
}

}  // namespace boxcar
