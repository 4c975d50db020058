#pragma once

#include <memory>
#include <string_view>

#include "preprocessing/device/device.h"

namespace boxcar {

/// What --device and --precision name. A GPU that cannot be used is an error, never the CPU.
std::shared_ptr<const Device> open_device(std::string_view name = "cpu",
                                          std::string_view precision = "f32");

}  // namespace boxcar
