#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/pytorch/pickled.h"

namespace boxcar {

struct NamedObject {
  std::string name;  ///< Dotted, as in a state dict.
  const Pickled* object = nullptr;
};

/// Bounds walks over a pickle, whose shared objects can make a few bytes into endless paths.
class WalkBudget {
 public:
  /// Spends a step, and joins the names with a dot.
  std::string step(std::string_view parent, std::string_view child);

 private:
  size_t spent_ = 0;
};

/// Whether it is a torch.nn.Module. It goes by attributes and not by class, so that subclasses
/// count.
bool is_module(const Pickled& object);

/// Describes a hook on the module, or a method in place of its class's. Empty if there is neither.
/// With `knows_forward`, the caller vouches for what stands in the place of forward().
std::string attached_code(const Pickled& module, bool knows_forward = false);

/// By its dotted name.
const Pickled& submodule(const Pickled& module, std::string_view name);

/// As Module's functions of these names: the first starts with the module itself, named "".
std::vector<NamedObject> named_modules(const Pickled& module, WalkBudget& budget);
std::vector<NamedObject> state_dict(const Pickled& module, WalkBudget& budget);

}  // namespace boxcar
