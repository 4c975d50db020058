#pragma once

#include "engine/graph/ops/shape_rule.h"

namespace boxcar {

/// Scaled dot-product attention, with the heads side by side in the last axis.
///
/// queries [N or 1, Q, C], keys [N, L, C], values [N, L, C], optional counts i32 [N]
/// -> [N, Q, C]. With counts, image n attends to its first counts[n] keys only.
struct Attention {
  int heads = 1;

  static double multiply_adds(const Types& inputs, const Types& outputs);
  Traits traits() const {
    return Traits("Attention",
                  {Reads::kFeatures, Reads::kFeatures, Reads::kFeatures, Reads::kNumbers},
                  Gives::kPlain, Reuses::kNever, Gaps::kNo, Effort::products(multiply_adds));
  }
  Types infer(const Types& inputs) const;
};

/// Turns the cells of a feature map that lie on the image, not on its padding, into a sequence.
///
/// features [N, C, h, w], images [N, *, H, W] (its shape only), sizes i32 [N, 2], and optionally
/// learned row and column embeddings [*, C / 2], without which positions are DETR's sines
/// -> tokens [N, h * w, C], positions likewise, counts i32 [N]. Unused rows are zero.
struct ImageTokens {
  Traits traits() const {
    return Traits("ImageTokens", {Reads::kFeatures, Reads::kType, Reads::kNumbers}, Gives::kPlain,
                  Reuses::kNever, Gaps::kNo, Effort::light());
  }
  Types infer(const Types& inputs) const;
};

}  // namespace boxcar
