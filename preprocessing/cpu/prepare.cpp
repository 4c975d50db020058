#include "preprocessing/cpu/prepare.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "engine/base/error.h"
#include "preprocessing/cpu/pass.h"

namespace boxcar {
namespace {

/// The last pass, which writes into the batch and zeroes the padding.
void write_input(const Recipe& recipe, const PixelsView& input, std::span<const RecipeStep> steps,
                 Layout layout, float* out) {
  const int64_t width = recipe.size.width;
  const int64_t pitch = recipe.padded.width;
  const int64_t plane = pitch * recipe.padded.height;
  const int64_t used = pitch * recipe.size.height;
  if (layout == Layout::kChannelsLast) {
    run_pass(input, steps, [&](int y, const void* row) {
      float* to = out + 3 * pitch * y;
      std::memcpy(to, row, 3 * width * sizeof(float));
      std::fill(to + 3 * width, to + 3 * pitch, 0.0F);
    });
    std::fill(out + 3 * used, out + 3 * plane, 0.0F);
    return;
  }
  run_pass(input, steps, [&](int y, const void* row) {
    for (int c = 0; c < 3; ++c) {
      const float* from = static_cast<const float*>(row) + c;
      float* to = out + c * plane + pitch * y;
      for (int64_t x = 0; x < width; ++x) to[x] = from[3 * x];
      std::fill(to + width, to + pitch, 0.0F);
    }
  });
  for (int c = 0; c < 3; ++c) std::fill(out + c * plane + used, out + (c + 1) * plane, 0.0F);
}

}  // namespace

void prepare_image(const Recipe& recipe, const Image& image, const TensorView& batch, int index) {
  const bool fits = batch.type.dtype == DType::kF32 && batch.type.rank() == 4 && index >= 0 &&
                    index < batch.dim(0) && batch.dim(1) == 3 &&
                    batch.dim(2) == recipe.padded.height && batch.dim(3) == recipe.padded.width;
  if (!fits || image.size() != recipe.original || recipe.steps.empty()) {
    fail(Code::kInternal, "the recipe is not for an image of ", image.size().width, 'x',
         image.size().height, " at index ", index, " of ", to_string(batch.type));
  }

  PixelsView input{image.data(), image.size(), DType::kU8};
  Buffer held;  // Owns `input` after the first pass.
  for (std::span<const RecipeStep> rest = recipe.steps;;) {
    size_t count = 1;
    while (count < rest.size() && rest[count].is_pointwise()) ++count;
    if (count == rest.size()) {
      float* out = batch.as<float>() + index * (batch.type.elements() / batch.dim(0));
      return write_input(recipe, input, rest, batch.type.layout, out);
    }
    const RecipeStep& last = rest[count - 1];
    const size_t row_bytes = 3 * size_of(last.dtype) * last.size.width;
    const Buffer result = allocate_pixels(row_bytes * last.size.height + Image::kSlack);
    run_pass(input, rest.first(count), [&](int y, const void* row) {
      std::memcpy(result.data() + y * row_bytes, row, row_bytes);
    });
    held = result;
    input = {held.data(), last.size, last.dtype};
    rest = rest.subspan(count);
  }
}

}  // namespace boxcar
