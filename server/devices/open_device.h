#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "preprocessing/device/device.h"

namespace boxcar {

/// What --device and --precision name: the CPU, or one GPU or more. A GPU that cannot be used is an
/// error, never the CPU.
std::vector<DeviceHandle> open_devices(std::string_view names = "cpu",
                                       std::string_view precision = "auto");

/// The same, for one model: `auto` is int8 for a quantized one on the CPU, and otherwise f32.
std::vector<DeviceHandle> open_devices_for(bool quantized, std::string_view names,
                                           std::string_view precision);

}  // namespace boxcar
