#include "engine/backends/cpu/cpu_backend.h"

#include <algorithm>

#include "engine/backends/backend.h"
#include "engine/backends/cpu/kernels.h"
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
  explicit CpuBackend(InstructionSet set) : loops_(set) {}

  TensorType input_type(TensorType type) const override { return as_map(std::move(type)); }

  void choose_storage(const Graph& /*graph*/, const Node& node,
                      Signature& signature) const override {
    choose_layouts(node.op, signature);
  }

  bool fuses(Activation activation) const override { return simd::has_activation(activation); }

  std::vector<Kernel> compile(Graph& graph, int threads) const override {
    const ThreadScope scope(threads);
    WeightStore weights(graph);
    std::vector<Kernel> kernels;
    for (const Node& node : graph.nodes) {
      const cpu::Site site{graph, node, loops_, weights};
      kernels.push_back(with_context(node.name, [&] {
        return std::visit([&](const auto& op) { return cpu::make_kernel(op, site); }, node.op);
      }));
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

std::shared_ptr<const Backend> make_cpu_backend() {
  return make_cpu_backend(supported_instruction_sets().back());
}

std::shared_ptr<const Backend> make_cpu_backend(InstructionSet set) {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  if (std::find(sets.begin(), sets.end(), set) == sets.end()) {
    fail(Code::kUnsupported, "this processor does not have ", to_string(set));
  }
  return std::make_shared<CpuBackend>(set);
}

std::string cpu_instruction_set() { return to_string(supported_instruction_sets().back()); }

}  // namespace boxcar
