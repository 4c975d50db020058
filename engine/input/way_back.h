#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "engine/input/input_spec.h"

namespace boxcar {

/// x1, y1, x2, y2.
using Corners = std::array<float, 4>;

/// Shifts a point, then scales it. In that order it rounds as the frameworks do.
struct Affine {
  float x(float value) const { return (value + shift_x) * scale_x; }
  float y(float value) const { return (value + shift_y) * scale_y; }

  /// The map that applies `first`, and then this one.
  Affine after(const Affine& first) const {
    return {first.shift_x + shift_x / first.scale_x, first.shift_y + shift_y / first.scale_y,
            first.scale_x * scale_x, first.scale_y * scale_y};
  }

  float shift_x = 0;
  float shift_y = 0;
  float scale_x = 1;
  float scale_y = 1;
};

/// From pixels of the network's input to pixels of the original image.
struct WayBack {
  Corners to_original(const Corners& box) const {
    Corners moved = {affine.x(box[0]), affine.y(box[1]), affine.x(box[2]), affine.y(box[3])};
    if (clip_to) {
      for (const int x : {0, 2}) moved[x] = std::clamp<float>(moved[x], 0, clip_to->width);
      for (const int y : {1, 3}) moved[y] = std::clamp<float>(moved[y], 0, clip_to->height);
    }
    return moved;
  }

  Affine affine;
  std::optional<Size> clip_to;  ///< Without it, a box may reach outside the image.
  Size original;

  /// An image that is centred in a border. YOLO's masks and rotated boxes have rules of their own
  /// for the way back to it.
  struct Letterbox {
    Size image;          ///< After the model's `transforms`.
    Affine to_original;  ///< Undoes those.
  };
  std::optional<Letterbox> letterbox;
};

}  // namespace boxcar
