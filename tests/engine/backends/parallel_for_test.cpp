#include "engine/backends/cpu/threading/parallel_for.h"

#include <algorithm>
#include <atomic>

#include "tests/support/errors.h"

namespace boxcar {
namespace {

TEST(ParallelFor, DoesEachPieceOnceEvenWhenNested) {
  const ThreadScope scope(3);
  std::vector<std::atomic<int>> visits(1000);
  parallel_for(10, [&](int64_t outer, int thread) {
    EXPECT_LT(thread, 3);
    parallel_ranges(100, 7, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) ++visits[outer * 100 + i];
    });
  });
  EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), 1000);
}

TEST(ParallelFor, RethrowsOnTheCallingThread) {
  const ThreadScope scope(3);
  const auto body = [](int64_t piece, int) { require(piece != 17, "piece ", piece); };
  EXPECT_THAT([&] { parallel_for(100, body); }, FailsWith("piece 17"));
  EXPECT_EQ(ThreadScope::threads(), 3);
}

}  // namespace
}  // namespace boxcar
