#pragma once

#include <memory>
#include <string>

#include "engine/backends/cpu/simd/instruction_set.h"

namespace boxcar {

class Backend;

/// The tuned CPU backend, at the widest vectors that this processor has, or at those of `set`.
std::shared_ptr<const Backend> make_cpu_backend();
std::shared_ptr<const Backend> make_cpu_backend(InstructionSet set);

/// "avx512", "avx2" or "ssse3": what make_cpu_backend() uses.
std::string cpu_instruction_set();

}  // namespace boxcar
