#include "server/pipeline/reply_json.h"

#include <gtest/gtest.h>

#include <limits>

namespace boxcar {
namespace {

TEST(ReplyJson, ItIsOneLineWithShortNumbers) {
  Reply reply{.size = {480, 640}};
  EXPECT_EQ(reply_json("a.jpg", reply),
            R"({"source":"a.jpg","width":640,"height":480,"detections":[]})");
  reply.detections = {{{0, 1.5F, 20, -3}, {1, 2, 3, 4}}, {0.98F, 1e-7F}, {17, 0}, {"cat", "0"}};
  EXPECT_EQ(reply_json("a.jpg", reply),
            R"({"source":"a.jpg","width":640,"height":480,"detections":[)"
            R"({"box":[0.0,1.5,20.0,-3.0],"score":0.98,"label_id":17,"label":"cat"},)"
            R"({"box":[1.0,2.0,3.0,4.0],"score":1e-07,"label_id":0,"label":"0"}]})");
}

TEST(ReplyJson, AnyTextAndAnyNumberStillMakeJson) {
  const Reply failed{.error = Error(Code::kInvalidArgument, "two\nlines")};
  EXPECT_EQ(reply_json("\"\\\xff", failed), R"({"source":"\"\\)"
                                            "\uFFFD"
                                            R"(","error":"two\nlines"})");
  const Reply wild{.detections = {.scores = {std::numeric_limits<float>::infinity()}}};
  EXPECT_EQ(reply_json("", wild),
            R"({"source":"","width":0,"height":0,"detections":[{"score":null}]})");
}

}  // namespace
}  // namespace boxcar
