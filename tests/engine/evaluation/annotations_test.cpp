#include <gmock/gmock.h>

#include "engine/evaluation/category_match.h"
#include "engine/models/settings/coco_labels.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using ::testing::ElementsAre;
constexpr auto kNone = std::nullopt;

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

TEST(CocoCategoryIds, AreGivenOnlyToCocosClassesUnderOtherIds) {
  std::vector<std::string> labels = contiguous_coco_labels();
  labels[3] = "motorbike";
  const std::vector<size_t> ids = coco_category_ids(labels);
  ASSERT_EQ(ids.size(), 80U);
  EXPECT_THAT((std::array{ids[0], ids[3], ids[11], ids[79]}), ElementsAre(1U, 4U, 13U, 90U));
  labels.insert(labels.begin(), "__background__");
  EXPECT_EQ(coco_category_ids(labels).at(80), 90U);

  labels.emplace_back("forklift");
  EXPECT_TRUE(coco_category_ids(labels).empty());
  EXPECT_TRUE(coco_category_ids({"person", "bicycle"}).empty());
  EXPECT_TRUE(coco_category_ids(coco_labels()).empty());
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
