#pragma once

#include <array>
#include <string>

#include "tests/cases/cases.h"

namespace boxcar {

/// A way for a device to meet an operator in a model.
struct Variation {
  const char* name;
  /// Of its layers and of every float input.
  Precision precision = Precision::kF32;
  bool plain_inputs = false;
  /// As the graph's own are.
  bool whole_outputs = false;
};

inline constexpr std::array kVariations = {
    Variation{"f32"},
    Variation{"f32_plain", Precision::kF32, true},
    Variation{"f16", Precision::kF16},
    Variation{"f16_plain_to_f32", Precision::kF16, true, true},
    Variation{"bf16", Precision::kBF16},
    Variation{"bf16_to_f32", Precision::kBF16, false, true},
};

/// Runs a case on a backend of the variation's precision, and returns what is wrong, or "".
///
/// In half precision the inputs are first rounded to what both kinds hold, for the reference too.
/// So only a layer, or a result that is stored narrow, gets any more tolerance.
std::string check_on_device(const Backend& backend, const Variation& variation, Case test);

}  // namespace boxcar
