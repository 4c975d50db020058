#include "tests/cases/cases.h"

#include "tests/cases/hot_kernels.h"
#include "tests/support/difference.h"

namespace boxcar {

std::string Case::name() const {
  std::string text = name_of(op);
  for (const Tensor& input : inputs) text += " " + to_string(input.type);
  return text;
}

std::string Case::compare(const std::vector<Tensor>& actual,
                          const std::vector<Tensor>& expected) const {
  const auto live = [&](Tensor tensor) {
    if (live_rows >= 0) tensor.type.shape[0] = live_rows;
    return tensor;
  };
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::string found = difference(live(actual.at(i)), live(expected[i]), tolerance);
    if (!found.empty()) return cat("output ", i, ": ", found);
  }
  return "";
}

Cases all_cases() {
  Cases all;
  for (const Cases& some : {array_cases(), box_cases(), layer_cases(), region_detail_cases()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  Random random;
  for (const HotKernel& kernel : hot_kernels())
    all.push_back({kernel.op, kernel.inputs(random, 16), 2e-5F});
  return all;
}

}  // namespace boxcar
