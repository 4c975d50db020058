#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/quantize/agreement.h"
#include "engine/quantize/calibration.h"

namespace boxcar {

struct QuantizeReport {
  /// A figure in float32, and the same in int8.
  struct Pair {
    double before = 0;
    double after = 0;
  };

  std::string model;
  std::string output;
  std::string hardware;
  int threads = 0;
  size_t calibration_photos = 0;
  size_t held_out_photos = 0;
  size_t annotated_photos = 0;

  Pair bytes;
  Pair milliseconds;
  std::optional<Pair> map;
  Agreement agreement;
  double drop = 0;
  double max_drop = 0;
  double clipped = 0;

  size_t int8_layers = 0;
  double int8_work = 0;
  std::vector<Calibration::Layer> float_layers;  ///< Those that were too sensitive.
};

}  // namespace boxcar
