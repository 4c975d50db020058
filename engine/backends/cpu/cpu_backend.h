#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/backends/cpu/simd/instruction_set.h"
#include "engine/tensor/tensor_type.h"

namespace boxcar {

class Backend;
namespace simd {
struct AmxLoops;
}

/// This processor's AMX for those factors, or null if it has none that works.
const simd::AmxLoops* amx_for(Precision factors);

struct CpuOptions {
  /// By default the widest vectors that this processor has.
  InstructionSet set = supported_instruction_sets().back();
  /// With kInt8, the layers that a graph has quantized run on codes, and the rest in float32.
  Precision factors = Precision::kF32;
  bool vnni = has_vnni(set);  ///< Or on Arm, the dot-product instructions.
  /// Whether float32 layers trade some multiplies for additions; see simd/pairs.cpp.
  bool pairs = has_spare_adders(set);
  /// If set, dense layers in int8 or bf16 multiply on these.
  const simd::AmxLoops* amx = set == InstructionSet::kAvx512 && vnni ? amx_for(factors) : nullptr;
};

/// The tuned CPU backend. Fails with the reason if the processor lacks what is asked for.
std::shared_ptr<const Backend> make_cpu_backend(const CpuOptions& options = {});
inline std::shared_ptr<const Backend> make_cpu_backend(InstructionSet set) {
  return make_cpu_backend(CpuOptions{.set = set});
}

/// What to tell someone who asks for these: why they will be slower than expected.
std::vector<std::string> cpu_warnings(const CpuOptions& options);

/// "avx512", "avx2" or "ssse3": what make_cpu_backend() uses.
std::string cpu_instruction_set();

}  // namespace boxcar
