#pragma once

#include <cstdint>

namespace boxcar {

/// While it lives, this thread's parallel loops, ours and oneDNN's, use `threads` threads.
/// Outside any scope ours are serial.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

  static int threads();
  /// The most pieces that one of this thread's loops has had since the last call.
  static int64_t take_most_pieces();

 private:
  int outer_;
};

namespace detail {
void parallel_for(int64_t count, const void* body, void (*call)(const void*, int64_t, int));
}

/// Calls `body(piece, thread)` for each piece in [0, count), where `thread` is below
/// ThreadScope::threads(). Each thread starts on its own run of pieces, so that one layer after
/// another finds the same part of a map in the same cache, and then helps the others. A piece
/// should be at least a few microseconds of work. The first exception is rethrown once all have
/// stopped.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  detail::parallel_for(count, &body, [](const void* erased, int64_t piece, int thread) {
    (*static_cast<const Body*>(erased))(piece, thread);
  });
}

/// Calls `body(begin, end)` on runs of `grain` indices that together cover [0, count).
template <class Body>
void parallel_ranges(int64_t count, int64_t grain, const Body& body) {
  if (grain < 1) grain = 1;
  parallel_for((count + grain - 1) / grain, [&](int64_t piece, int) {
    const int64_t begin = piece * grain;
    body(begin, begin + grain < count ? begin + grain : count);
  });
}

}  // namespace boxcar
