// A graph that imports is also compiled, and run if that is quick.

#include <algorithm>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/formats/onnx/importer.h"
#include "engine/runtime/executor.h"
#include "tests/fuzz/fuzzing.h"

namespace boxcar {
namespace {

constexpr size_t kMostArenaBytes = 256 << 10;

/// Small numbers of every dtype, which as extents, axes and indices are often valid.
void write_input(const TensorView& input) {
  Shape numbers(input.type.elements());
  const int64_t limit = input.type.dtype == DType::kBool ? 2 : 3;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = (i + 1) % limit;
  const Tensor values = Tensor::list(numbers).reshaped(input.shape());
  copy_elements(evaluate(*make_cpu_backend(), Cast{input.type.dtype}, {values})[0], input);
}

void import_and_run(const InputFile& file) {
  OnnxModel onnx =
      import_onnx(read_onnx_file(file, [](const std::string&) -> std::filesystem::path {
        fail(Code::kNotFound, "there is no external data");
      }));
  Types types;
  std::vector<Shape> shapes;
  for (const Port& port : onnx.inputs) {
    Shape shape = port.shape.value_or(Shape{2});
    std::ranges::replace(shape, kAny, 2);
    types.push_back({port.dtype, shapes.emplace_back(shape)});
  }
  onnx.set_example(types);
  const CompiledModel model(std::move(onnx.graph), make_cpu_backend(), 1);
  const auto plan = model.plan(shapes, 1);
  if (plan->arena_bytes > kMostArenaBytes) return;
  Arena arena;
  execute(model, *plan, std::vector<WriteInput>(shapes.size(), &write_input), arena);
}

}  // namespace
}  // namespace boxcar

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return boxcar::reads_or_refuses(data, size, boxcar::import_and_run);
}
