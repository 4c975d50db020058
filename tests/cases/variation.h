#pragma once

#include <array>
#include <set>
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
///
/// The right results are `oracle`'s, or if that is null the reference backend's. `kernels`, if it
/// is not null, gains the name of the kernel that ran.
std::string check_on_device(const Backend& backend, const Variation& variation, Case test,
                            const Backend* oracle = nullptr,
                            std::set<std::string>* kernels = nullptr);

/// Dense layers of ever more pixels, up to `most_pixels`, so that each size of tile has its turn.
Cases tile_cases(int64_t most_pixels);

}  // namespace boxcar
