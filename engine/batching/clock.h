#pragma once

#include <chrono>
#include <functional>

namespace boxcar {

using TimePoint = std::chrono::steady_clock::time_point;
using Seconds = std::chrono::duration<double>;

inline constexpr TimePoint kNoDeadline = TimePoint::max();

/// Tells the time. It never goes back, and any thread may call it.
using Clock = std::function<TimePoint()>;

inline TimePoint steady_now() { return std::chrono::steady_clock::now(); }

/// `from + span`, or kNoDeadline if that is too far off to represent.
inline TimePoint after(TimePoint from, Seconds span) {
  constexpr Seconds kCentury = std::chrono::years(100);
  if (from == kNoDeadline || span > kCentury) return kNoDeadline;
  return from + std::chrono::duration_cast<TimePoint::duration>(span);
}

}  // namespace boxcar
