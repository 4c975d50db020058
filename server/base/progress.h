#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/batching/clock.h"

namespace boxcar {

inline constexpr std::string_view kEraseLine = "\r\x1b[K";

/// Whether standard error can show a bar.
bool stderr_is_terminal();

/// Shows on standard error how far long work has come: a bar on a terminal, and elsewhere a log
/// line every ten seconds. Short work shows nothing. Not thread-safe.
class Progress {
 public:
  enum class Unit { kItems, kBytes, kMilliseconds };

  /// `total` is 0 if it is unknown. Resumed work starts with some of it `done`.
  Progress(std::string title, uint64_t total, Unit unit = Unit::kItems, uint64_t done = 0);
  ~Progress() { erase(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(uint64_t done);
  /// Takes the bar away until the next update, to make room for other output.
  void erase();

 private:
  std::string describe(uint64_t done, Seconds elapsed) const;

  const std::string title_;
  const uint64_t total_;
  const Unit unit_;
  const uint64_t first_;
  const bool terminal_ = stderr_is_terminal();
  const TimePoint started_ = steady_now();
  TimePoint shown_ = started_;
  bool drawn_ = false;
};

}  // namespace boxcar
