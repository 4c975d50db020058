#pragma once

#include <memory>
#include <string_view>

#include "preprocessing/device/device.h"

namespace boxcar {

/// What --device and --precision name. A GPU that cannot be used is an error, never the CPU.
std::shared_ptr<const Device> open_device(std::string_view name = "cpu",
                                          std::string_view precision = "auto");

/// The same, for one model: `auto` is int8 for a quantized one on the CPU, and otherwise f32.
std::shared_ptr<const Device> open_device_for(bool quantized, std::string_view name,
                                              std::string_view precision);

}  // namespace boxcar
