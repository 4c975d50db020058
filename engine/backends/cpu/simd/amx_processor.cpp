#include "engine/backends/cpu/simd/amx_kernel.h"

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace boxcar::simd {
namespace {

// In assembly, because GCC 12's intrinsics do not tell the compiler which memory they read.
struct Instructions {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int kTile>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kC, int kA, int kB>
  static void dot_bytes() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
  template <int kC, int kA, int kB>
  static void dot_bf16() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
};

constexpr int kTileConfigState = 17;
constexpr int kTileDataState = 18;

struct Leaf {
  /// Zeros if the processor has no such leaf.
  Leaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d); }
  unsigned a = 0, b = 0, c = 0, d = 0;
};

bool has_instructions(Words words) {
  constexpr unsigned kBf16 = 1U << 22, kTile = 1U << 24, kInt8 = 1U << 25;
  const unsigned wanted = kTile | (words == Words::kBytes ? kInt8 : kBf16);
  if ((Leaf(7, 0).d & wanted) != wanted) return false;
  // A hypervisor may pass those flags on without the tiles' sizes.
  const Leaf palette(0x1D, 1);
  const Leaf multiplier(0x1E, 0);
  return (palette.b & 0xFFFF) >= 64 && palette.b >> 16 >= 8 && (palette.c & 0xFFFF) >= 16 &&
         (multiplier.b & 0xFF) >= 16 && (multiplier.b >> 8 & 0xFFFF) >= 64;
}

/// Only where AVX-512 is usable, which shows that xgetbv is.
bool system_saves_tiles() {
  constexpr uint32_t kBoth = 1U << kTileConfigState | 1U << kTileDataState;
  uint32_t low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & kBoth) == kBoth;
}

/// For all threads, present and to come. Signal frames then grow by 8 KiB, so Linux refuses if a
/// thread has a sigaltstack that is too small for them, and from then on refuses such a stack.
bool ask_for_tiles() {
  constexpr int kGetPermitted = 0x1022;  // ARCH_GET_XCOMP_PERM
  constexpr int kRequest = 0x1023;       // ARCH_REQ_XCOMP_PERM
  uint64_t permitted = 0;
  return syscall(SYS_arch_prctl, kRequest, int64_t{kTileDataState}) == 0 &&
         syscall(SYS_arch_prctl, kGetPermitted, &permitted) == 0 &&
         (permitted >> kTileDataState & 1) != 0;
}

template <Words kWords>
FoundAmx find_once() {
  static constexpr AmxLoops kLoops = AmxKernel<Instructions, kWords>::loops();
  static const FoundAmx found = []() -> FoundAmx {
    // The vectors prepare its rows and run its trial. BOXCAR_INSTRUCTION_SET rules these out.
    const InstructionSet set = supported_instruction_sets().back();
    const bool has_vectors =
        set == InstructionSet::kAvx512 && (kWords == Words::kBytes ? has_vnni(set) : has_bf16(set));
    if (!has_vectors || !has_instructions(kWords) || !system_saves_tiles() || !ask_for_tiles())
      return {};
    return agrees_with_vectors(kLoops) ? FoundAmx{&kLoops} : FoundAmx{.failed_trial = true};
  }();
  return found;
}

}  // namespace

FoundAmx find_amx(Words words) {
  return words == Words::kBytes ? find_once<Words::kBytes>() : find_once<Words::kBF16>();
}

}  // namespace boxcar::simd
#else
boxcar::simd::FoundAmx boxcar::simd::find_amx(Words /*words*/) { return {}; }
#endif
