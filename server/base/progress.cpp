#include "server/base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "engine/base/text.h"
#include "server/base/log.h"

namespace boxcar {
namespace {

constexpr Seconds kBetweenBars{0.1};
constexpr Seconds kBetweenLines{10};
constexpr size_t kBarWidth = 20;

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return cat(whole, "s");
  if (whole < 3600) return cat(whole / 60, "m ", whole % 60, "s");
  return cat(whole / 3600, "h ", whole / 60 % 60, "m");
}

}  // namespace

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Progress::Progress(std::string title, uint64_t total, Unit unit, uint64_t done)
    : title_(std::move(title)), total_(total), unit_(unit), first_(done) {}

std::string Progress::describe(uint64_t done, Seconds elapsed) const {
  const auto amount = [&](uint64_t count) {
    if (unit_ == Unit::kMilliseconds) return format_time(static_cast<double>(count) / 1000);
    return unit_ == Unit::kBytes ? format_bytes(count) : std::to_string(count);
  };
  if (total_ == 0) return amount(done);
  std::string text = cat(amount(done), " of ", amount(total_));
  if (done > first_ && done < total_) {
    const double left = static_cast<double>(total_ - done) / static_cast<double>(done - first_);
    text += cat(", ", format_time(elapsed.count() * left), " left");
  }
  return text;
}

void Progress::update(uint64_t done) {
  const TimePoint now = steady_now();
  const bool erased = terminal_ && !drawn_ && shown_ != started_;
  if (!erased && now - shown_ < (terminal_ ? kBetweenBars : kBetweenLines)) return;
  shown_ = now;
  const std::string state = describe(done, now - started_);
  if (!terminal_) return log_info(cat(title_, ": ", state));

  std::string line = title_ + " ";
  if (total_ > 0) {
    const size_t filled = kBarWidth * std::min(done, total_) / total_;
    line += cat("[", std::string(filled, '#'), std::string(kBarWidth - filled, '-'), "] ");
  }
  line += state;
  // A line that wrapped could not be erased. The end says more than the title does.
  line.erase(0, line.size() - std::min(line.size(), terminal_columns() - 1));
  std::cerr << cat(kEraseLine, line);
  drawn_ = true;
}

void Progress::erase() {
  if (std::exchange(drawn_, false)) std::cerr << kEraseLine;
}

}  // namespace boxcar
