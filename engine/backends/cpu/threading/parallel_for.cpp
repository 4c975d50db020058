#include "engine/backends/cpu/threading/parallel_for.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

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
    std::atomic<int64_t> next = 0;
    std::atomic_flag failed;
    std::exception_ptr failure;
    scope_threads = 1;  // A loop inside a piece is serial.
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel num_threads(threads)
    try {
      const int thread = omp_get_thread_num();
      for (int64_t piece = next++; piece < count; piece = next++) call(body, piece, thread);
    } catch (...) {
      next = count;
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
