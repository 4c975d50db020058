#include <array>

#include "engine/base/error.h"
#include "engine/graph/verifier.h"
#include "engine/passes/passes.h"

namespace boxcar {

void optimize(Graph& graph, const PassTarget& target) {
  struct Pass {
    const char* name;
    void (*run)(Graph&, const PassTarget&);
  };
  // The fusions follow the order of a kernel's last steps: bias, residual, activation.
  constexpr std::array kPasses = {
      Pass{"fold_constants", fold_constants},
      Pass{"fold_batch_norm", fold_batch_norm},
      Pass{"fuse_bias", fuse_bias},
      Pass{"fuse_residual", fuse_residual},
      Pass{"fuse_activation", fuse_activation},
      Pass{"fuse_expansion", fuse_expansion},
      Pass{"fuse_roi_linear", fuse_roi_linear},
  };
  verify(graph);
  remove_dead_nodes(graph);
  for (const Pass& pass : kPasses) {
    pass.run(graph, target);
    remove_dead_nodes(graph);
    with_context(cat("after ", pass.name), [&] { verify(graph); });
  }
}

}  // namespace boxcar
