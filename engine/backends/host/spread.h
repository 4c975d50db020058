#pragma once

#include <cstdint>
#include <functional>

namespace boxcar::host {

/// How a backend shares out a loop. By default, it does not.
struct Spread {
  /// Elements in a piece: tens of microseconds.
  static constexpr int64_t kPiece = 32 << 10;
  using Body = std::function<void(int64_t first, int64_t end)>;

  void (*ranges)(int64_t count, int64_t grain, const Body& body) = nullptr;

  /// Calls `body(first, end)` on runs that cover [0, count). One index is `cost` elements of work.
  template <class Work>
  void operator()(int64_t count, int64_t cost, const Work& body) const {
    const int64_t grain = cost > 0 && cost < kPiece ? kPiece / cost : 1;
    if (ranges == nullptr || count <= grain) return body(0, count);
    ranges(count, grain, std::cref(body));
  }
};

}  // namespace boxcar::host
