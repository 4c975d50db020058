#pragma once

#include <vector>

namespace boxcar {

/// What the vector kernels are compiled for. The baseline on x86 is SSSE3.
enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

const char* to_string(InstructionSet set);

/// Those that this processor has, narrowest first, up to BOXCAR_INSTRUCTION_SET if that is set.
std::vector<InstructionSet> supported_instruction_sets();

// Whether it multiplies bytes, or bfloat16, in that set's vectors. BOXCAR_INSTRUCTION_SET names a
// set without either.
bool has_vnni(InstructionSet set);
bool has_bf16(InstructionSet set);

/// Whether it adds those vectors in other units than it multiplies them, and has the registers to
/// keep both busy, as AMD's processors with AVX-512 do.
bool has_spare_adders(InstructionSet set);

/// Whether BOXCAR_INSTRUCTION_SET is set.
bool instruction_set_is_capped();

}  // namespace boxcar
