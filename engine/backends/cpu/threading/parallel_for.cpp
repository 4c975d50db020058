#include "engine/backends/cpu/threading/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>
#include <vector>

#ifdef _OPENMP
// Declared here because clang-tidy cannot parse GCC's <omp.h>.
extern "C" void omp_set_num_threads(int);
extern "C" int omp_get_thread_num();
#endif

namespace boxcar {
namespace {

thread_local int scope_threads = 1;
thread_local int64_t most_pieces = 0;

void use_threads([[maybe_unused]] int threads) {
#ifdef _OPENMP
  scope_threads = std::max(threads, 1);
  omp_set_num_threads(scope_threads);
#endif
}

/// The pieces that are one thread's to begin with. It takes them from the front, and others that
/// have run out take them from the back.
class alignas(64) Share {
 public:
  void set(int64_t first, int64_t end) {
    front_ = first;
    back_.store(end, std::memory_order_relaxed);
    left_.store(end - first, std::memory_order_relaxed);
  }
  /// Negative if none is left.
  int64_t take(bool is_owner) {
    if (left_.load(std::memory_order_relaxed) <= 0 || left_-- <= 0) return -1;
    return is_owner ? front_++ : --back_;
  }

 private:
  std::atomic<int64_t> left_;
  std::atomic<int64_t> back_;
  int64_t front_ = 0;
};

}  // namespace

ThreadScope::ThreadScope(int threads) : outer_(scope_threads) { use_threads(threads); }
ThreadScope::~ThreadScope() { use_threads(outer_); }
int ThreadScope::threads() { return scope_threads; }
int64_t ThreadScope::take_most_pieces() { return std::exchange(most_pieces, 0); }

void detail::parallel_for(int64_t count, const void* body,
                          void (*call)(const void*, int64_t, int)) {
  most_pieces = std::max(most_pieces, count);
#ifdef _OPENMP
  if (const int threads = scope_threads; threads > 1 && count > 1) {
    std::vector<Share> shares(threads);
    for (int i = 0; i < threads; ++i) shares[i].set(i * count / threads, (i + 1) * count / threads);
    std::atomic_flag failed;
    std::exception_ptr failure;
    scope_threads = 1;  // A loop inside a piece is serial.
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(threads)
    try {
      const int thread = omp_get_thread_num();
      for (int i = 0; i < threads; ++i) {
        Share& share = shares[(thread + i) % threads];
        for (int64_t piece = 0; !failed.test() && (piece = share.take(i == 0)) >= 0;)
          call(body, piece, thread);
      }
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
    scope_threads = threads;
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  for (int64_t piece = 0; piece < count; ++piece) call(body, piece, 0);
}

}  // namespace boxcar
