#include "engine/backends/cpu/cpu_backend.h"

#include <algorithm>

#include "engine/backends/backend.h"
#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/simd/amx.h"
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
  explicit CpuBackend(const CpuOptions& options) : loops_(options) {}

  TensorType input_type(TensorType type) const override { return as_map(std::move(type)); }

  void choose_storage(const Graph& graph, const Node& node, Signature& signature) const override {
    choose_layouts(node.op, signature);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const bool coded = graph.values[node.outputs[i]].grid != nullptr;
      signature.outputs[i].precision = coded ? Precision::kInt8 : Precision::kF32;
    }
  }

  bool fuses(Activation activation) const override { return simd::has_activation(activation); }
  bool adds_after_activation(const Conv& op) const override { return op.groups == 1; }
  bool skips_cells() const override { return true; }
  bool shares_parts() const override { return true; }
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

/// Float32 never asks for the tiles, which would make its signal frames larger for nothing.
simd::FoundAmx find_amx_for(Precision factors) {
  if (factors == Precision::kInt8) return simd::find_amx(simd::Words::kBytes);
  return factors == Precision::kBF16 ? simd::find_amx(simd::Words::kBF16) : simd::FoundAmx();
}

/// Intel's vectors do fewer products a second in bfloat16 than in float32, and AMD's do more.
bool bf16_vectors_are_slow() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace

const simd::AmxLoops* amx_for(Precision factors) { return find_amx_for(factors).loops; }

std::vector<std::string> cpu_warnings(const CpuOptions& options) {
  std::vector<std::string> warnings;
  if (options.amx != nullptr) return warnings;
  if (find_amx_for(options.factors).failed_trial) {
    warnings.push_back(cat("AMX gave wrong sums in a trial, so ", to_string(options.factors),
                           " runs on AVX-512, which is slower; please report this"));
  }
  if (options.factors == Precision::kBF16 && bf16_vectors_are_slow()) {
    warnings.emplace_back(
        "bf16 is slower than f32 on an Intel processor without the use of AMX; use --precision "
        "f32, or `boxcar quantize` for int8");
  }
  return warnings;
}

std::shared_ptr<const Backend> make_cpu_backend(const CpuOptions& options) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (std::find(sets.begin(), sets.end(), options.set) == sets.end() ||
      (options.vnni && !has_vnni(options.set))) {
    fail(Code::kUnsupported, "this processor does not have ", to_string(options.set),
         options.vnni ? " with VNNI" : "");
  }
  require(!options.pairs || options.set == InstructionSet::kAvx512, "paired products need avx512");
  require(options.amx == nullptr || options.set == InstructionSet::kAvx512, "AMX needs avx512");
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
