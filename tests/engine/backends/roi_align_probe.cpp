// Pools regions of one image, for comparison with torchvision.
//
//   roi_align_probe reference|cpu ALIGNED SAMPLING_RATIO REGIONS CHANNELS [STRIDE HEIGHT WIDTH]...
//
// Reads the boxes and then each level from standard input, and writes the result, all as floats.

#include <cstdio>
#include <string>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

Tensor read(const Shape& shape) {
  Tensor tensor(f32(shape));
  require(std::fread(tensor.data, tensor.type.bytes(), 1, stdin) == 1, "the input is too short");
  return tensor;
}

bool pool(const std::vector<std::string>& words) {
  const auto number = [&](size_t i) { return std::stoi(words.at(i)); };
  RoiAlign op{.sampling_ratio = number(2), .aligned = number(1) != 0};
  std::vector<Tensor> inputs = {read({number(3), 4}), Tensor::ints({1}, std::array{number(3)})};
  for (size_t i = 5; i < words.size(); i += 3) {
    op.scales.push_back(1 / static_cast<float>(number(i)));
    inputs.push_back(read({1, number(4), number(i + 1), number(i + 2)}));
  }
  const auto backend = words[0] == "cpu" ? make_cpu_backend() : make_reference_backend();
  const Tensor result = evaluate(*backend, op, inputs)[0];
  return std::fwrite(result.data, result.type.bytes(), 1, stdout) == 1;
}

}  // namespace
}  // namespace boxcar

int main(int argc, char** argv) try {
  return boxcar::pool({argv + 1, argv + argc}) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
