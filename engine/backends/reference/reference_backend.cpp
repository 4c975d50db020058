#include "engine/backends/reference/reference_backend.h"

#include "engine/backends/reference/kernels.h"

namespace boxcar {
namespace {

class ReferenceBackend : public Backend {
 public:
  bool fuses(Activation /*activation*/) const override { return true; }

  std::vector<Kernel> compile(Graph& graph, int /*threads*/) const override {
    std::vector<Kernel> kernels;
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

Step reference_step(const Op& op) {
  return {"reference", [op](const Operands& io) {
            std::visit([&](const auto& known) { reference::run(known, io); }, op);
          }};
}

}  // namespace boxcar
