#include "engine/backends/cpu/simd/instruction_set.h"

#include <hwy/targets.h>

#include <cstdlib>

#include "engine/base/error.h"

namespace boxcar {
namespace {

/// Also keeps Highway's own choice, which preprocessing follows, within the cap.
int64_t allowed_targets() {
  const char* variable = std::getenv("BOXCAR_INSTRUCTION_SET");
  const std::string_view cap = variable != nullptr ? variable : "";
  if (cap == to_string(InstructionSet::kAvx2)) {
    hwy::DisableTargets(HWY_AVX3);
  } else if (cap == to_string(InstructionSet::kBaseline)) {
    hwy::DisableTargets(HWY_AVX3 | HWY_AVX2);
  } else {
    require(cap.empty() || cap == to_string(InstructionSet::kAvx512), "BOXCAR_INSTRUCTION_SET is ",
            quote(cap), "; unset it, or use avx512, avx2 or ",
            to_string(InstructionSet::kBaseline));
  }
  return hwy::SupportedTargets() & HWY_TARGETS;
}

}  // namespace

const char* to_string(InstructionSet set) {
  if (set == InstructionSet::kAvx512) return "avx512";
  if (set == InstructionSet::kAvx2) return "avx2";
  return HWY_STATIC_TARGET == HWY_SSSE3 ? "ssse3" : "baseline";
}

std::vector<InstructionSet> supported_instruction_sets() {
  static const int64_t targets = allowed_targets();
  std::vector<InstructionSet> sets = {InstructionSet::kBaseline};
  if ((targets & HWY_AVX2) != 0) sets.push_back(InstructionSet::kAvx2);
  if ((targets & HWY_AVX3) != 0) sets.push_back(InstructionSet::kAvx512);
  return sets;
}

}  // namespace boxcar
