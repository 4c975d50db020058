#include "preprocessing/recipe/recipe.h"

#include <algorithm>

namespace boxcar {

std::array<float, 4> Recipe::to_original(std::array<float, 4> box) const {
  for (auto step = way_back.rbegin(); step != way_back.rend(); ++step) {
    for (const int x : {0, 2}) box[x] = (box[x] + step->left) * step->across;
    for (const int y : {1, 3}) box[y] = (box[y] + step->top) * step->down;
  }
  if (clip_boxes) {
    for (const int x : {0, 2}) box[x] = std::clamp<float>(box[x], 0, original.width);
    for (const int y : {1, 3}) box[y] = std::clamp<float>(box[y], 0, original.height);
  }
  return box;
}

}  // namespace boxcar
