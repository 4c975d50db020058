#pragma once

#include <vector>

#include "engine/input/input_spec.h"
#include "preprocessing/recipe/recipe.h"
#include "preprocessing/recipe/transforms.h"

namespace boxcar {

/// A model's preprocessing, checked once at load. Immutable and thread-safe.
class RecipeMaker {
 public:
  /// Fails on a wrong setting, such as an unknown step or argument in `transforms`.
  explicit RecipeMaker(InputSpec spec);

  /// Takes about a microsecond. Fails with kInvalidArgument on a size that the framework refuses
  /// too (a side would shrink to nothing), and with kTooLarge if a side would grow past all reason.
  Recipe make(Size image) const;

 private:
  InputSpec spec_;
  std::vector<Transform> transforms_;
  Resize filter_;
};

}  // namespace boxcar
