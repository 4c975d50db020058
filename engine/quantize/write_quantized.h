#pragma once

#include "engine/models/checkpoint/quantized_file.h"

namespace boxcar {

struct QuantizedFiles {
  std::string model_yaml;
  std::string weights;
};

/// `source` is a model that is not quantized. `layers` are all its dense ones.
QuantizedFiles write_quantized(const Checkpoint& source, const Quantization& quantization,
                               const std::vector<StoredLayer>& layers);

}  // namespace boxcar
