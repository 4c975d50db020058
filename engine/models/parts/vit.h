#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/models/parts/layers.h"

// The vision transformer, as YOLOS and DINOv2 have it. Sequences are [N, L, C].

namespace boxcar {

/// A weight's name as these functions know it, from any that transformers has given it.
std::string vit_weight_name(std::string name);

struct Patches {
  ValueId map;     ///< [N, C, h, w]
  ValueId tokens;  ///< [N, room + h * w, C], row by row.
};

/// The convolution `name`, whose stride is its kernel. The first `room` tokens are zeros, so that
/// one sum can put both the learned tokens and every position in place.
Patches embed_patches(Layers& nn, const std::string& name, ValueId images, int64_t room);

/// `count` tokens of a sequence, from the `first`.
ValueId some_tokens(Layers& nn, const std::string& name, ValueId x, int64_t first, int64_t count);

/// Position embeddings [1, rows * columns, C] of a `grid`, resized by torch's bicubic filter to
/// `extent`. That is an i64 [2], which in the graph's example is `example`.
ValueId resize_positions(Layers& nn, const std::string& name, ValueId table, Size grid,
                         ValueId extent, Size example, bool antialias);

struct VitLayer {
  int heads = 1;
  Activation activation = Activation::kGelu;
  float epsilon = 1e-6F;
  bool qkv_bias = true;
  bool layer_scale = false;
};

/// Attention and the feed-forward block, each with its norm before it. `layer` ends with a dot.
/// With `kept`, only the first so many tokens get a result.
ValueId vit_layer(Layers& nn, const std::string& layer, ValueId x, const VitLayer& options,
                  std::optional<int64_t> kept = {});

struct WindowedDinov2 {
  VitLayer layer;
  int windows = 1;  ///< Along each side.
  /// After how many layers each map is taken, in rising order. The layer that follows a map attends
  /// across all windows.
  std::vector<int> stages;
};

/// The maps [N, C, h, w] of the backbone under `prefix`. The graph takes only images of its
/// example's size, whose sides are multiples of the patch times the windows.
ValueIds build_windowed_dinov2(Layers& nn, const std::string& prefix, ValueId images,
                               const WindowedDinov2& options);

}  // namespace boxcar
