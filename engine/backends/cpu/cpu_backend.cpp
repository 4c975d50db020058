#include "engine/backends/cpu/cpu_backend.h"

#include <algorithm>

#include "engine/backends/backend.h"
#include "engine/backends/cpu/coded.h"
#include "engine/backends/layouts.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

class CpuQueue : public Queue {
 public:
  explicit CpuQueue(int threads) : scope_(threads) {}

 private:
  ThreadScope scope_;
};

class CpuBackend : public Backend {
 public:
  explicit CpuBackend(const CpuOptions& options)
      : loops_(options.set, options.factors, options.vnni) {}

  TensorType input_type(TensorType type) const override { return as_map(std::move(type)); }

  void choose_storage(const Graph& graph, const Node& node, Signature& signature) const override {
    choose_layouts(node.op, signature);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool coded = graph.values[node.outputs[i]].grid != nullptr;
      signature.outputs[i].precision = coded ? Precision::kInt8 : Precision::kF32;
    }
  }

  bool fuses(Activation activation) const override { return simd::has_activation(activation); }
  Precision factors() const override { return loops_.factors; }

  std::vector<Kernel> compile(Graph& graph, int threads) const override {
    const ThreadScope scope(threads);
    WeightStore weights(graph);
    std::vector<Kernel> kernels;
    for (const Node& node : graph.nodes) {
      const cpu::Site site{graph, node, loops_, weights};
      kernels.push_back(with_context(node.name, [&] { return cpu::kernel_for(site); }));
    }
    return kernels;
  }

  std::unique_ptr<Queue> open_queue(int threads, std::shared_ptr<void>& /*kept*/) const override {
    return std::make_unique<CpuQueue>(threads);
  }

 private:
  cpu::Loops loops_;
};

}  // namespace

std::shared_ptr<const Backend> make_cpu_backend(const CpuOptions& options) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (std::find(sets.begin(), sets.end(), options.set) == sets.end() ||
      (options.vnni && !has_vnni(options.set))) {
    fail(Code::kUnsupported, "this processor does not have ", to_string(options.set),
         options.vnni ? " with VNNI" : "");
  }
  if (options.factors == Precision::kBF16 && !has_bf16(options.set)) {
    fail(Code::kUnsupported, "bf16 takes the AVX-512 BF16 instructions, which ",
         instruction_set_is_capped() ? "BOXCAR_INSTRUCTION_SET rules out"
                                     : "this processor does not have",
         ", and without them it is slower than f32; use --precision f32, or `boxcar quantize` for "
         "int8");
  }
  return std::make_shared<CpuBackend>(options);
}

std::string cpu_instruction_set() { return to_string(supported_instruction_sets().back()); }

}  // namespace boxcar
