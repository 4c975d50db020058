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
      Pass{"forget_live_cells", forget_live_cells},
      Pass{"fold_constants", fold_constants},
      Pass{"infer_example", infer_example},
      Pass{"find_linears", find_linears},
      Pass{"find_activations", find_activations},
      Pass{"find_attention", find_attention},
      Pass{"skip_index_expansion", skip_index_expansion},
      Pass{"fold_scale", fold_scale},
      Pass{"fold_batch_norm", fold_batch_norm},
      Pass{"fuse_bias", fuse_bias},
      Pass{"fuse_residual", fuse_residual},
      Pass{"fuse_activation", fuse_activation},
      Pass{"fuse_expansion", fuse_expansion},
      Pass{"find_deformable_attention", find_deformable_attention},
      Pass{"fuse_last_sum", fuse_last_sum},
      Pass{"quantize_layers", quantize_layers},
      Pass{"fuse_quantize", fuse_quantize},
      Pass{"spell_out_quantize", spell_out_quantize},
      Pass{"fuse_roi_linear", fuse_roi_linear},
      Pass{"convolve_before_enlarging", convolve_before_enlarging},
      Pass{"spread_live_cells", spread_live_cells},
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
