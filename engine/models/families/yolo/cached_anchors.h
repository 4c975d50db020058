#pragma once

#include <optional>
#include <span>

#include "engine/base/datum.h"
#include "engine/formats/pytorch/torch_file.h"
#include "engine/input/input_spec.h"

// An RTDETRDecoder keeps the anchors of the last size that it ran at, and a checkpoint has them
// rounded to half precision. At that size Ultralytics goes on using them, which moves boxes by up
// to a pixel from where exact anchors would put them.

namespace boxcar::yolo {

/// For each map: its columns' centres, its rows' centres and its boxes' side, as shares of the
/// image, or 0 for those that the head leaves out. Null if the head has none, or never uses them.
Datum describe_cached_anchors(const Pickled& head, TorchFile& file);

/// [S, 4]: each cell's box, or zeros for one that is left out. Empty if `described` is for maps of
/// other sizes.
std::optional<Tensor> cached_proposals(const Datum& described, std::span<const Size> maps);

}  // namespace boxcar::yolo
