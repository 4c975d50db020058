#pragma once

#include <memory>
#include <string>

#include "engine/backends/cpu/simd/instruction_set.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

class Backend;

struct CpuOptions {
  /// By default the widest vectors that this processor has.
  InstructionSet set = supported_instruction_sets().back();
  /// With kInt8, the layers that a graph has quantized run on codes, and the rest in float32.
  Precision factors = Precision::kF32;
  bool vnni = has_vnni(set);
};

/// The tuned CPU backend. Fails with the reason if the processor lacks what is asked for.
std::shared_ptr<const Backend> make_cpu_backend(const CpuOptions& options = {});
inline std::shared_ptr<const Backend> make_cpu_backend(InstructionSet set) {
  return make_cpu_backend(CpuOptions{.set = set});
}

/// "avx512", "avx2" or "ssse3": what make_cpu_backend() uses.
std::string cpu_instruction_set();

}  // namespace boxcar
