#pragma once

#include <array>
#include <span>
#include <string>

#include "preprocessing/device/image.h"

namespace boxcar {

struct LabelledBox {
  std::array<float, 4> box{};  ///< x1, y1, x2, y2; may reach outside the image.
  float score = 0;
  int label_id = 0;  ///< Chooses the colour.
  std::string label;
};

/// Draws on the image's own pixels. `boxes` come best first, and the best end up on top.
void draw_boxes(Image& image, std::span<const LabelledBox> boxes);

}  // namespace boxcar
