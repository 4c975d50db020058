#pragma once

#include <string_view>

namespace boxcar {

/// A finite decimal number of a label file. Fails with the text, and the cure for a comma.
double parse_label_number(std::string_view text);

}  // namespace boxcar
