#include <gmock/gmock.h>

#include "engine/evaluation/voc_labels.h"
#include "engine/evaluation/yolo_labels.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

auto is_near(const CocoBox& box) { return Pointwise(DoubleNear(1e-6), box); }

CocoDataset::Object yolo_object(std::string_view row, YoloKeypointShape shape = {}) {
  std::vector objects = {to_object(parse_yolo_rows(row).at(0), shape)};
  scale_to_pixels(objects, {.height = 100, .width = 200});
  return objects[0];
}

size_t keypoints_in(std::string_view rows, size_t model_keypoints) {
  const std::array files = {parse_yolo_rows(rows)};
  return keypoint_shape_of(files, model_keypoints).count;
}

VocFile::Object voc_object(const std::string& inside) {
  return parse_voc("<annotation><object><name>a</name>" + inside + "</object></annotation>")
      .objects.at(0);
}

std::string bndbox(const std::string& xmax) {
  return "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>" + xmax + "</xmax><ymax>30</ymax></bndbox>";
}

TEST(YoloLabels, AScoreOrATrackIdMayEndARow) {
  for (const char* row : {"0 .5 .5 .2 .4", "0.0 5e-1 +.5 .2 .4 0.9", "0 .5 .5 .2 .4 17",
                          "0 .4 .3 .6 .3 .6 .7 .4 .7", "0 .4 .3 .6 .3 .6 .7 .4 .7 0.9"}) {
    EXPECT_THAT(yolo_object(row).box, is_near({80, 30, 40, 40})) << row;
  }
}

TEST(YoloLabels, AFaultIsNamedWithItsLineAndCure) {
  const auto read = [](const char* text) { return [text] { yolo_object(text); }; };
  EXPECT_THAT(read("\r\n\r0 0,5 0,5 0,2 0,4"), FailsWith("line 3: expected a number, got '0,5'"));
  EXPECT_THAT(read("cat .5 .5 .2 .4"), FailsWith("got 'cat'"));
  EXPECT_THAT(read("0 nan .5 .2 .4"), FailsWith("got 'nan'"));
  EXPECT_THAT(read("-1 .5 .5 .2 .4"), FailsWith("class id"));
  EXPECT_THAT(read("0 .5 .5 .2"), FailsWith("needs five"));
  EXPECT_THAT(read("0 .5 .5 -.2 .4"), FailsWith("negative"));
  EXPECT_THAT(read("0 .5 .5 .2 .4 1.57"), FailsWith("four corners"));
  EXPECT_THAT([] { yolo_object("0 .5 .5 .2 .4 .1 .1 2", {2, 3}); }, FailsWith("needs 11"));
}

TEST(YoloLabels, KeypointsAreToldFromPolygonsOnlyByEvidence) {
  const std::string pose = "0 .5 .5 .2 .4 .1 .1 1 .2 .2 1\n";
  EXPECT_EQ(keypoints_in(pose, 2), 2U);
  EXPECT_THAT([&] { keypoints_in(pose, 0); }, FailsWith("kpt_shape: [2, 3]"));
  EXPECT_EQ(keypoints_in(pose + "0 .1 .1 .2 .1 .2 .2", 2), 0U);
  EXPECT_EQ(keypoints_in("0 .5 .5 .2 .4 .1 .1 .3 .2 .2 .3", 0), 0U);
  EXPECT_THAT(yolo_object("0 .5 .5 .2 .4 .5 .25 -1 -1", {2, 2}).keypoints,
              ElementsAre(100, 25, 2, 0, 0, 0));
}

TEST(YoloLabels, AMasksPiecesBecomeOnePolygonOfTheirArea) {
  Detections found;
  found.boxes = {{0, 0, 60, 40}, {20, 10, 60, 30}};
  found.scores = {1, 1};
  found.polygons = {{{0, 0, 10, 0, 10, 10, 0, 10}, {40, 20, 60, 20, 60, 40, 40, 40}}, {}};
  const std::string text = yolo_text(found, std::array<size_t, 2>{0, 0}, {100, 200}, 0);
  EXPECT_NEAR(yolo_object(text).area, 500, 1e-6);
  const CocoDataset::Object empty = yolo_object(text.substr(text.find('\n')));
  EXPECT_EQ(empty.polygons.size(), 1U);
  EXPECT_THAT(empty.box, is_near({20, 10, 40, 20}));
}

TEST(VocLabels, ARotatedBoxBecomesTheUprightOneAroundIt) {
  const std::string turn = "<attribute><name>rotation</name><value>90.0</value></attribute>";
  EXPECT_THAT(voc_object(bndbox("50.5")).box, is_near({10, 20, 40.5, 10}));
  EXPECT_THAT(voc_object(bndbox("50") + "<attributes>" + turn + "</attributes>").box,
              is_near({25, 5, 10, 40}));
  EXPECT_THAT(voc_object("<robndbox><cx>30</cx><cy>25</cy><w>40</w><h>10</h>"
                         "<angle>1.570796327</angle></robndbox>")
                  .box,
              is_near({25, 5, 10, 40}));
}

TEST(VocLabels, AFaultIsNamedByObjectAndElement) {
  const auto read = [](const std::string& inside) { return [inside] { voc_object(inside); }; };
  EXPECT_THAT(read(bndbox("50,5")), FailsWith("object 1: <xmax>: expected a number"));
  EXPECT_THAT(read(bndbox("5")), FailsWith("<xmax> is less than <xmin>"));
  EXPECT_THAT(read(bndbox("50") + bndbox("60")), FailsWith("two <bndbox>"));
  EXPECT_THAT(read(bndbox("50") + "<difficult>2</difficult>"), FailsWith("must be 0 or 1"));
  EXPECT_THAT(read("<polygon/>"), FailsWith("no <bndbox>"));
  EXPECT_THAT(read("\n<bndbox>"), FailsWith("line 2: not valid XML"));
  EXPECT_THAT([] { parse_voc(""); }, FailsWith("not valid XML"));
}

}  // namespace
}  // namespace boxcar
