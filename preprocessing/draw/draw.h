#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/input/way_back.h"
#include "preprocessing/device/image.h"

namespace boxcar {

/// Draws on the image's own pixels. The columns are equally long and best first, and the best end
/// up on top. A box may reach outside the image, and its label id chooses its colour.
void draw_boxes(Image& image, std::span<const Corners> boxes, std::span<const float> scores,
                std::span<const int32_t> label_ids, std::span<const std::string> labels);

}  // namespace boxcar
