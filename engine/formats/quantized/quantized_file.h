#pragma once

#include <string>
#include <vector>

#include "engine/formats/checkpoint.h"
#include "engine/formats/safetensors.h"
#include "engine/graph/quantization.h"

// The folder that `boxcar quantize` writes. docs/quantization.md has its format, which users keep:
// what is written here has to be read by every later version.

namespace boxcar {

inline constexpr int kQuantizedFormat = 1;
inline constexpr const char* kQuantizedWeights = "model.safetensors";

/// One of these, or any other safetensors file.
Checkpoint read_safetensors_file(const InputFile& file);

/// The settings that decide the range of a network's input, as text.
std::string pixel_settings(const Settings& settings);

struct QuantizedFiles {
  std::string model_yaml;
  std::string weights;
};

/// `source` is a model that is not quantized. `layers` are all its dense ones.
QuantizedFiles write_quantized(const Checkpoint& source, const Quantization& quantization,
                               const std::vector<StoredLayer>& layers);

}  // namespace boxcar
