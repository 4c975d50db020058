#include <atomic>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/datum.h"
#include "engine/base/lru_cache.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

TEST(Text, QuoteKeepsAnyScriptAndEscapesTheRest) {
  EXPECT_EQ(quote("猫 café"), "'猫 café'");
  EXPECT_EQ(quote("a\nb\x1b[0m"), "'a\\x0ab\\x1b[0m'");
  EXPECT_EQ(quote("\xff\xc0\x80\xed\xa0\x80\xe7"), "'\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe7'");
  EXPECT_EQ(quote("猫猫猫", 4), "'猫猫...'");
}

TEST(Text, NearestTakesTheFewestEdits) {
  EXPECT_EQ(nearest("box_score_tresh", {"box_nms_thresh", "box_score_thresh"}), "box_score_thresh");
}

TEST(Error, GainsContextAndKeepsItsCode) {
  try {
    with_context("outer", [] { with_context("inner", [] { fail(Code::kNotFound, "no ", 3); }); });
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "outer: inner: no 3");
    EXPECT_EQ(error.code(), Code::kNotFound);
  }
}

TEST(Datum, KeepsASpellingAndPrintsAsYaml) {
  EXPECT_EQ(Datum::number(7, "007").as_string(), "007");
  const Datum map =
      Datum::map({"size", "name"}, {Datum::numbers({0.5, 100000}), Datum::string("a b")});
  EXPECT_EQ(map.to_string(), "{size: [0.5, 100000], name: \"a b\"}");
}

TEST(Datum, SaysWhatItExpected) {
  EXPECT_THAT([] { Datum::number(2.5).as_int(1, 9); }, FailsWith("a whole number from 1 to 9"));
  EXPECT_THAT([] { Datum::number(1e300).as_int(1, 9); }, FailsWith("a whole number"));
  EXPECT_THAT([] { Datum::number(NAN).as_number(0, 1); }, FailsWith("a number from 0 to 1"));
  EXPECT_THAT([] { Datum::string("x").as_list(); }, FailsWith("expected a list, got 'x'"));
}

TEST(LruCache, ForgetsWhatWasUsedLongestAgo) {
  LruCache<int, int> cache(2);
  int made = 0;
  const auto get = [&](int key) { return cache.get(key, [&] { return ++made; }); };
  EXPECT_THAT((std::vector{get(1), get(2), get(1), get(3), get(1), get(2)}),
              testing::ElementsAre(1, 2, 1, 3, 1, 4));
  EXPECT_EQ(cache.size(), 2);
}

TEST(Tensor, RefusesShapesThatOverflow) {
  EXPECT_THAT([] { element_count({1L << 40, 1L << 40}); }, FailsWith("no tensor can have"));
  EXPECT_THAT([] { element_count({2, -1}); }, FailsWith("no tensor can have"));
}

TEST(Tensor, CopiesBetweenLayouts) {
  const Tensor last({DType::kF32, {1, 2, 1, 3}, Layout::kChannelsLast});
  copy_elements(floats({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6}), last);
  EXPECT_THAT(std::vector(last.as<float>(), last.as<float>() + 6),
              testing::ElementsAre(1, 4, 2, 5, 3, 6));
}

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
