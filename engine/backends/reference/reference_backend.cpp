#include "engine/backends/reference/reference_backend.h"

#include "engine/backends/host/kernels.h"
#include "engine/backends/reference/kernels.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

void run(const Op& op, const Operands& io, host::Spread spread) {
  const auto run_known = [&]<class Known>(const Known& known) {
    if constexpr (std::is_same_v<Known, If> || std::is_same_v<Known, Loop>) {
      fail(Code::kInternal, "only the executor runs subgraphs");
    } else if constexpr (host::HasKernel<Known>) {
      host::run(known, io, spread);
    } else {
      reference::run(known, io);
    }
  };
  std::visit(run_known, op);
}

class ReferenceBackend : public Backend {
 public:
  bool fuses(Activation /*activation*/) const override { return true; }

  std::vector<Kernel> compile(Graph& graph, int /*threads*/) const override {
    std::vector<Kernel> kernels;
    kernels.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
      kernels.emplace_back([op = node.op](const Signature&) { return reference_step(op); });
    }
    return kernels;
  }
};

}  // namespace

std::shared_ptr<const Backend> make_reference_backend() {
  return std::make_shared<ReferenceBackend>();
}

Step reference_step(const Op& op, host::Spread spread) {
  return {"reference", [op, spread](const Operands& io) { run(op, io, spread); }};
}

void compute_on_host(const Op& op, std::vector<TensorView> inputs,
                     std::vector<TensorView> outputs) {
  const auto has_elements = [](const TensorView& view) { return view.type.elements() > 0; };
  if (std::ranges::any_of(outputs, has_elements))
    run(op, {std::move(inputs), std::move(outputs)}, {});
}

}  // namespace boxcar
