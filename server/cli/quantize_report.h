#pragma once

#include <string>

#include "server/quantize/report.h"

namespace boxcar {

std::string to_text(const QuantizeReport& report);

}  // namespace boxcar
