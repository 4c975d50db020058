#include "engine/backends/cpu/simd/instruction_set.h"

#include <hwy/targets.h>

#include <cstdlib>

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

#include "engine/base/error.h"

namespace boxcar {
namespace {

std::string_view named_cap() {
  const char* variable = std::getenv("BOXCAR_INSTRUCTION_SET");
  return variable != nullptr ? variable : "";
}

struct Extensions {
  bool avx512_vnni = false;
  bool avx_vnni = false;
  bool avx512_bf16 = false;
  bool neon_dot = false;
};

Extensions find_extensions() {
  Extensions found;
#if HWY_ARCH_X86
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (instruction_set_is_capped() || __get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return found;
  found.avx512_vnni = (c & bit_AVX512VNNI) != 0;
  if (a == 0) return found;
  __get_cpuid_count(7, 1, &a, &b, &c, &d);
  found.avx_vnni = (a & bit_AVXVNNI) != 0;
  found.avx512_bf16 = (a & bit_AVX512BF16) != 0;
#elif HWY_ARCH_ARM_A64
  found.neon_dot = !instruction_set_is_capped() && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return found;
}

/// Also keeps Highway's own choice, which preprocessing follows, within the cap.
int64_t allowed_targets() {
  const std::string_view cap = named_cap();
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

bool has_vnni(InstructionSet set) {
  const Extensions found = find_extensions();
  if (set == InstructionSet::kAvx512) return found.avx512_vnni;
  return set == InstructionSet::kAvx2 ? found.avx_vnni : found.neon_dot;
}

bool has_bf16(InstructionSet set) {
  return set == InstructionSet::kAvx512 && find_extensions().avx512_bf16;
}

bool has_spare_adders([[maybe_unused]] InstructionSet set) {
#if HWY_ARCH_X86
  return set == InstructionSet::kAvx512 && !instruction_set_is_capped() && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

bool instruction_set_is_capped() { return !named_cap().empty(); }

}  // namespace boxcar
