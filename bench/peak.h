#pragma once

#include <cstdint>

#include "engine/backends/cpu/simd/instruction_set.h"

namespace boxcar {

/// A fraction of a millisecond of multiply-adds that touch no memory. Returns their number.
int64_t multiply_in_registers(InstructionSet set);

}  // namespace boxcar
