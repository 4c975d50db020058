#pragma once

#include "engine/input/input_spec.h"
#include "preprocessing/recipe/transforms.h"

namespace boxcar {

// The size that each framework resizes an image to. They differ by a pixel here and there, so each
// keeps its framework's order of operations and roundings. All fail if a side would be 0 or pass
// kMaxStepSide.

/// torchvision's v2.Resize.
Size v2_resize_size(const ResizeTransform& resize, Size image);

/// torchvision's GeneralizedRCNNTransform, run eagerly.
Size torchvision_size(const InputSpec& spec, Size image);

/// transformers' DetrImageProcessor.
Size transformers_size(const InputSpec& spec, Size image);

/// detectron2's ResizeShortestEdge.
Size detectron2_size(const InputSpec& spec, Size image);

/// Ultralytics' LetterBox: the image inside `frame`, without its border. No side is under 1.
Size letterbox_size(Size frame, Size image);

}  // namespace boxcar
