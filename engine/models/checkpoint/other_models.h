#pragma once

#include <string>
#include <vector>

namespace boxcar {

/// Refuses weights that no builder takes. Where their `names` are those of a known detector, the
/// error says which, and how it can be served, if it can.
[[noreturn]] void refuse_other_model(const std::vector<std::string>& names);

}  // namespace boxcar
