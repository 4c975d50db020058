#include <cmath>

#include "engine/base/ascii.h"
#include "engine/base/datum.h"
#include "engine/base/lru_cache.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

TEST(Text, QuoteKeepsAnyScriptAndEscapesTheRest) {
  EXPECT_EQ(quote("猫 café"), "'猫 café'");
  EXPECT_EQ(quote("a\nb\x1b[0m"), "'a\\x0ab\\x1b[0m'");
  EXPECT_EQ(quote("\xff\xc0\x80\xed\xa0\x80\xe7"), "'\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe7'");
  EXPECT_EQ(quote("猫猫猫", 4), "'猫猫...'");
}

TEST(Text, QuoteEscapesTheControlsBeyondAscii) {
  EXPECT_EQ(quote("\x7f\u009b\u00a0😀"), "'\\x7f\\xc2\\x9b\u00a0😀'");
}

TEST(Text, MalformedUtf8IsFoundAndReplaced) {
  EXPECT_TRUE(is_utf8("a é 猫 😀"));
  EXPECT_EQ(valid_utf8("a é 猫 😀"), "a é 猫 😀");
  // A stray byte, a cut-off character, an overlong one, a surrogate, and one past U+10FFFF.
  for (const char* bad : {"\xff", "\xe7\x8c", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_FALSE(is_utf8(bad)) << quote(bad);
    EXPECT_EQ(valid_utf8(cat('<', bad)), "<\ufffd") << quote(bad);
    EXPECT_EQ(valid_utf8(cat(bad, '>')), "\ufffd>") << quote(bad);
  }
}

TEST(Text, CodePointsConvertBothWaysOrFail) {
  EXPECT_EQ(to_utf8(U"a é 猫 😀"), "a é 猫 😀");
  EXPECT_TRUE(from_utf8("a é 猫 😀") == U"a é 猫 😀");
  EXPECT_THAT([] { to_utf8(U"\xd800"); }, FailsWith("not valid Unicode"));
  EXPECT_THAT([] { from_utf8("\xff"); }, FailsWith("not valid UTF-8"));
}

TEST(Text, NearestTakesTheFewestEdits) {
  EXPECT_EQ(nearest("box_score_tresh", {"box_nms_thresh", "box_score_thresh"}), "box_score_thresh");
}

TEST(Ascii, LeavesOtherScriptsAlone) {
  EXPECT_EQ(lower_case("@AZ[ É"), "@az[ É");
  EXPECT_TRUE(is_visible_ascii("!~"));
  for (const char* text : {"a b", "\x7f", "é"}) EXPECT_FALSE(is_visible_ascii(text)) << text;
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

}  // namespace
}  // namespace boxcar
