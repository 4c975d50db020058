#pragma once

#include "engine/backends/cpu/simd/narrow.h"

// Products on Intel's AMX, whose eight tile registers each hold 16 rows of 16 words.

namespace boxcar::simd {

inline constexpr int64_t kAmxSide = 16;
inline constexpr int64_t kMostAmxRows = 2 * kAmxSide;
/// That of AVX-512's packed weights, which are tiles as they lie.
inline constexpr int64_t kAmxPanelWidth = 64;

/// c = start + a * b, in words. It reads and writes whole tiles, so the rows and the columns are
/// rounded up to kAmxSide. A row's sums depend on no other row.
struct AmxProduct {
  const float* a = nullptr;
  int64_t a_stride = 0;
  const float* b = nullptr;  ///< Consecutive panels; see PackedMatrix.
  float* c = nullptr;
  int64_t c_stride = 0;
  int64_t rows = 0;   ///< At most kMostAmxRows.
  int64_t depth = 0;  ///< A multiple of kAmxSide.
  int64_t columns = 0;
  const float* starts = nullptr;   ///< For each column. If null, the sums start from c.
  std::span<const float> b_ahead;  ///< To be fetched meanwhile.
};

struct AmxLoops {
  Words words;  ///< kBytes or kBF16.
  void (*configure)();
  void (*multiply)(const AmxProduct&);
  void (*release)();
};

/// A thread multiplies only within one of these. Other code may shape the tiles its own way, and
/// tiles that are not released are saved at each switch of threads.
class AmxScope {
 public:
  explicit AmxScope(const AmxLoops& loops) : loops_(loops) { loops_.configure(); }
  ~AmxScope() { loops_.release(); }
  AmxScope(const AmxScope&) = delete;
  AmxScope& operator=(const AmxScope&) = delete;

 private:
  const AmxLoops& loops_;
};

/// Copies the first `rows` rows of the job's `a` to `to`, and fills each one's last tile with
/// zeros. `stride` has room for kAmxSide words more than that. It takes AVX-512.
void copy_rows_for_amx(const GemmRows& job, int64_t rows, float* to, int64_t stride);

/// Whether a short trial gives the sums of AVX-512's own loops for those words.
bool agrees_with_vectors(const AmxLoops& loops);

struct FoundAmx {
  const AmxLoops* loops = nullptr;  ///< Null if it cannot be used.
  bool failed_trial = false;
};

/// This processor's, for kBytes or kBF16. The first call asks Linux for the use of the tiles, and
/// runs the trial.
FoundAmx find_amx(Words words);

}  // namespace boxcar::simd
