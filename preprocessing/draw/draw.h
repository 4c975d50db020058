#pragma once

#include "engine/models/detail_spec.h"
#include "engine/models/detections.h"
#include "preprocessing/device/image.h"

namespace boxcar {

/// Draws on the image's own pixels: translucent masks, boxes, keypoints with their skeleton, and
/// captions. The best end up on top. A box may reach outside the image, and its label id chooses
/// its colour, unless it has a track id, which its caption then starts with. A rotated box is drawn
/// in place of its upright one.
void draw_detections(Image& image, const Detections& found, const DetailSpec& details);

/// The same, on RGB rows with no gap between them.
void draw_detections(uint8_t* pixels, Size size, const Detections& found,
                     const DetailSpec& details);

}  // namespace boxcar
