#include "preprocessing/recipe/recipe.h"

#include <algorithm>

namespace boxcar {

std::array<float, 4> Recipe::to_original(std::array<float, 4> box) const {
  for (size_t i = steps.size(); i-- > 0;) {
    const RecipeStep& step = steps[i];
    if (const auto* window = std::get_if<Cutout>(&step.operation)) {
      for (const int x : {0, 2}) box[x] += static_cast<float>(window->left);
      for (const int y : {1, 3}) box[y] += static_cast<float>(window->top);
    } else if (std::holds_alternative<Resize>(step.operation)) {
      // The ratio is rounded to float32 first, as in torchvision's resize_boxes().
      const Size input = i == 0 ? original : steps[i - 1].size;
      const float across = static_cast<float>(input.width) / static_cast<float>(step.size.width);
      const float down = static_cast<float>(input.height) / static_cast<float>(step.size.height);
      for (const int x : {0, 2}) box[x] *= across;
      for (const int y : {1, 3}) box[y] *= down;
    }
  }
  if (clip_boxes) {
    for (const int x : {0, 2}) box[x] = std::clamp<float>(box[x], 0, original.width);
    for (const int y : {1, 3}) box[y] = std::clamp<float>(box[y], 0, original.height);
  }
  return box;
}

}  // namespace boxcar
