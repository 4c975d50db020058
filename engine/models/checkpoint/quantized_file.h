#pragma once

#include <string>
#include <vector>

#include "engine/formats/safetensors.h"
#include "engine/graph/quantization.h"
#include "engine/models/checkpoint/checkpoint.h"

// The folder that `boxcar quantize` writes. docs/quantized-format.md has its format. Users keep it,
// so what is written here has to be read by every later version.

namespace boxcar {

inline constexpr int kQuantizedFormat = 1;
inline constexpr const char* kQuantizedWeights = "model.safetensors";
/// A file without this note was calibrated and measured without any mask or keypoint head, and
/// lacks their settings. It has their weights, but serves boxes alone.
inline constexpr const char* kServesHeadsKey = "serves_heads";

/// One of these, or any other safetensors file.
Checkpoint read_safetensors_file(const InputFile& file);

/// The settings that decide the range of a network's input, as text.
std::string pixel_settings(const Settings& settings);

}  // namespace boxcar
