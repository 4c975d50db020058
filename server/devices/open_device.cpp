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
  CpuDevice() {
    name = "cpu";
    hardware = cpu_instruction_set();
    backend = make_cpu_backend();
  }

  void prepare(const Recipe& recipe, const Image& image, Queue& /*queue*/,
               const TensorView& input) const override {
    prepare_image(recipe, image, input, 0);
  }
};

Precision parse_precision(std::string_view text) {
  for (const Precision precision : {Precision::kF32, Precision::kF16, Precision::kBF16}) {
    if (text == to_string(precision)) return precision;
  }
  if (text == "int8") fail(Code::kUnsupported, "--precision int8 is not supported; use f32");
  fail(Code::kInvalidArgument, "unknown precision ", quote(text), "; use f32, f16 or bf16");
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
    return with_context(cat("--device ", name), [&] { return open_gpu(index, parsed); });
  }
  if (parsed != Precision::kF32) {
    fail(Code::kUnsupported, "--precision ", precision,
         ": the CPU runs in float32 only; use --precision f32, or --device cuda");
  }
  return std::make_shared<CpuDevice>();
}

}  // namespace boxcar
