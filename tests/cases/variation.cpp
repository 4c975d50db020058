#include "tests/cases/variation.h"

#include <bit>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

/// Stores a backend's inputs as the variation says, and notes what that backend chooses.
class Varied final : public Backend {
 public:
  Varied(const Backend& backend, const Variation& variation)
      : backend_(backend), variation_(variation) {}

  TensorType input_type(TensorType type) const override {
    if (type.dtype == DType::kF32) type.precision = variation_.precision;
    return variation_.plain_inputs ? type : backend_.input_type(type);
  }
  void choose_storage(const Graph& graph, const Node& node, Signature& signature) const override {
    backend_.choose_storage(graph, node, signature);
    gave_narrow = signature.outputs[0].precision != Precision::kF32;
  }
  std::vector<Kernel> compile(Graph& graph, int threads) const override {
    if (variation_.whole_outputs) graph.outputs = graph.nodes[0].outputs;
    return {[this, kernel = backend_.compile(graph, threads)[0]](const Signature& signature) {
      Step step = kernel(signature);
      waited = step.waits;
      kernel_name = step.kernel;
      return step;
    }};
  }

  bool fuses(Activation activation) const override { return backend_.fuses(activation); }
  Buffer allocate(size_t bytes) const override { return backend_.allocate(bytes); }
  std::unique_ptr<Queue> open_queue(int threads, std::shared_ptr<void>& kept) const override {
    return backend_.open_queue(threads, kept);
  }

  mutable bool gave_narrow = false;
  mutable bool waited = false;
  mutable std::string kernel_name;

 private:
  const Backend& backend_;
  const Variation& variation_;
};

Tensor rounded(const Tensor& given) {
  if (given.type.dtype != DType::kF32) return given;
  Tensor result(given.type);
  std::ranges::transform(given.values<float>(), result.as<float>(), [](float value) {
    return std::abs(value) < 0x1p-14F
               ? 0
               : std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xFFFF0000U);
  });
  return result;
}

}  // namespace

std::string check_on_device(const Backend& backend, const Variation& variation, Case test,
                            const Backend* oracle, std::set<std::string>* kernels) {
  const bool narrow = variation.precision != Precision::kF32;
  if (narrow) std::ranges::transform(test.inputs, test.inputs.begin(), rounded);
  const std::vector<Tensor> expected =
      evaluate(oracle != nullptr ? *oracle : *make_reference_backend(), test.op, test.inputs);
  const Varied varied(backend, variation);
  std::vector<Tensor> actual;
  try {
    actual = evaluate(varied, test.op, test.inputs);
  } catch (const Error& error) {
    return error.what();
  }
  if (kernels != nullptr) kernels->insert(varied.kernel_name);
  if (varied.waited != test.on_host)
    return varied.waited ? "it ran on the host" : "it no longer runs on the host";

  // A layer rounds at most three times: between its two parts, its sums, and its result.
  const int roundings = fused_activation(test.op) != nullptr ? 3 : varied.gave_narrow ? 1 : 0;
  if (narrow && test.tolerance > 0) {
    test.tolerance += static_cast<float>(roundings) *
                      (variation.precision == Precision::kF16 ? 0x1p-11F : 0x1p-8F);
  }
  return test.compare(actual, expected);
}

Cases tile_cases(int64_t most_pixels) {
  Cases cases;
  Random random;
  for (int64_t rows = 1; rows * 23 <= most_pixels; rows = 2 * rows + 1) {
    for (const int64_t filters : {24, 61, 120}) {
      cases.push_back({Conv{{1, 1}, 1, Activation::kSilu},
                       {random.uniform({1, 56, rows, 23}), random.weight({filters, 56, 3, 3}),
                        random.uniform({filters})},
                       2e-5F});
    }
  }
  return cases;
}

}  // namespace boxcar
