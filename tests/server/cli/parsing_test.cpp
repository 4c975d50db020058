#include <gmock/gmock.h>

#include "server/cli/category_match.h"
#include "server/cli/flags.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using ::testing::ElementsAre;
constexpr auto kNone = std::nullopt;

TEST(Flags, SizesAndTimesTakeUnits) {
  EXPECT_EQ(parse_bytes("1234"), 1234);
  EXPECT_EQ(parse_bytes("1.5 KiB"), 1536);
  EXPECT_EQ(parse_bytes("2Gi"), size_t{2} << 30U);
  EXPECT_EQ(parse_bytes("64mb"), 64'000'000);
  EXPECT_EQ(parse_duration("30"), Seconds(30));
  EXPECT_EQ(parse_duration("250ms"), Seconds(0.25));
  EXPECT_EQ(parse_duration("2m"), Seconds(120));
}

TEST(Flags, AWrongValueIsRefusedWithWhatWasExpected) {
  for (const char* wrong : {"", "-1", "nan", "inf", "1e30", "3 furlongs", "0x10"}) {
    SCOPED_TRACE(wrong);
    EXPECT_THAT([&] { parse_bytes(wrong); }, FailsWith("such as 64MiB"));
    EXPECT_THAT([&] { parse_duration(wrong); }, FailsWith("such as 20ms"));
    EXPECT_THAT([&] { parse_number(wrong, 0, 1); }, FailsWith("from 0 to 1"));
    EXPECT_THAT([&] { parse_integer(wrong, 0, 9); }, FailsWith("from 0 to 9"));
    EXPECT_THAT([&] { parse_switch(wrong); }, FailsWith("true or false"));
  }
}

TEST(CategoryMatch, NamesComeBeforeIds) {
  const CategoryMatch match = match_categories({"background", "Stop_Sign", "cat"},
                                               {{0, "cat"}, {1, "stop sign"}, {2, "dog"}});
  EXPECT_THAT(match.by_label, ElementsAre(kNone, 1, 0));
  EXPECT_THAT(match.unmatched, ElementsAre("'dog'"));
}

TEST(CategoryMatch, WhereIdsAgreeTheyCoverAnotherSpelling) {
  const CategoryMatch match =
      match_categories({"background", "cat", "tv"}, {{1, "cat"}, {2, "tvmonitor"}});
  EXPECT_THAT(match.by_label, ElementsAre(kNone, 0, 1));
}

TEST(CategoryMatch, LabelsWithoutNamesAreIds) {
  for (const auto& labels :
       std::vector<std::vector<std::string>>{{"0", "1", "2"}, {"LABEL_0", "LABEL_1", "LABEL_2"}}) {
    const CategoryMatch match = match_categories(labels, {{-1, "a"}, {2, "b"}, {3, "c"}});
    EXPECT_TRUE(match.by_id);
    EXPECT_THAT(match.by_label, ElementsAre(kNone, kNone, 1));
  }
}

TEST(CategoryMatch, AModelOfOtherThingsIsRefused) {
  EXPECT_THAT(
      [] {
        match_categories({"background", "cat"}, {{1, "platelet"}});
      },
      FailsWith("none of the categories ('platelet')"));
}

TEST(CocoDataset, AFaultIsNamedByRecordAndField) {
  const auto parse_with = [](const std::string& annotation) {
    return [annotation] {
      parse_coco_dataset(R"({"images":[{"id":1,"file_name":"a","width":2,"height":2}],)"
                         R"("categories":[{"id":1,"name":"a"}],"annotations":[)" +
                         annotation + "]}");
    };
  };
  EXPECT_THAT(parse_with(R"({"image_id":1,"category_id":1,"bbox":[1,2,3]})"),
              FailsWith("annotations[0]: 'bbox' must be four numbers"));
  EXPECT_THAT(parse_with(R"({"image_id":1,"category_id":7,"bbox":[1,2,3,4]})"),
              FailsWith("category_id, 7, is not in the file"));
  EXPECT_THAT(parse_with("3"), FailsWith("annotations[0]"));
  EXPECT_THAT(parse_with("{"), FailsWith("not JSON"));
  EXPECT_THAT([] { parse_coco_dataset(std::string(100'000, '[') + std::string(100'000, ']')); },
              FailsWith("'images' must be a list"));
}

}  // namespace
}  // namespace boxcar
