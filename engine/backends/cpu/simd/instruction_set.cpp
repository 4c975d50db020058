#include "engine/backends/cpu/simd/instruction_set.h"

#include <hwy/targets.h>

namespace boxcar {

const char* to_string(InstructionSet set) {
  if (set == InstructionSet::kAvx512) return "avx512";
  if (set == InstructionSet::kAvx2) return "avx2";
  return HWY_STATIC_TARGET == HWY_SSSE3 ? "ssse3" : "baseline";
}

std::vector<InstructionSet> supported_instruction_sets() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<InstructionSet> sets = {InstructionSet::kBaseline};
  if ((targets & HWY_AVX2) != 0) sets.push_back(InstructionSet::kAvx2);
  if ((targets & HWY_AVX3) != 0) sets.push_back(InstructionSet::kAvx512);
  return sets;
}

}  // namespace boxcar
