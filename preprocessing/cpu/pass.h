#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "preprocessing/recipe/steps.h"

namespace boxcar {

/// Interleaved RGB with no gap between rows, followed by Image::kSlack readable bytes.
struct PixelsView {
  const void* data = nullptr;
  Size size;
  DType dtype = DType::kU8;

  template <class T>
  const T* row(int64_t y) const {
    return static_cast<const T*>(data) + y * size.width * 3;
  }
};

/// Takes row `y` of a result. Called from several threads at once, for different rows.
using RowSink = std::function<void(int y, const void* row)>;

/// One sweep over an image. Only the first of `steps` may be a resize or a window; the others work
/// on each row while it is in cache.
void run_pass(const PixelsView& input, std::span<const RecipeStep> steps, const RowSink& sink);

}  // namespace boxcar
