#pragma once

#include <memory>
#include <string>

namespace boxcar {

class Backend;

/// The tuned CPU backend, at the widest vectors that this processor has.
std::shared_ptr<const Backend> make_cpu_backend();

/// "avx512", "avx2" or "ssse3": what a backend made now would use.
std::string cpu_instruction_set();

}  // namespace boxcar
