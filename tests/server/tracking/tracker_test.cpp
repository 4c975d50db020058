#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>
#include <set>

#include "tests/server/tracking/scene.h"

namespace boxcar {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

TEST(Tracker, DetectsLowerThanTheUserAskedButNotBelowWhatTheModelTakes) {
  EXPECT_EQ(Tracker::threshold_to_detect_at(0.5F, 0), 0.1F);
  EXPECT_EQ(Tracker::threshold_to_detect_at(0.5F, 0.3F), 0.3F);
  EXPECT_EQ(Tracker::threshold_to_detect_at(0.05F, 0), 0.05F);
  EXPECT_EQ(Tracker::threshold_to_detect_at(0.2F, 0.3F), 0.2F);  // For the model to refuse.
}

TEST(Tracker, CountsFromOneInTheOrderOfRowsAndSpendsNoIdOnAFlash) {
  Scene scene;
  EXPECT_EQ(scene.next({{.x = 500}, {.x = 900}, {}}), (Ids{kNoId, kNoId, kNoId}));
  EXPECT_EQ(scene.next({{.x = 500}, {}}), (Ids{1, 2}));
  EXPECT_EQ(scene.next({{.x = 1300}, {}, {.x = 500}}, 2), (Ids{3, 2, 1}));
}

TEST(Tracker, ConfirmsAMiddlingObjectThatWasThereFromTheStartOrMovesOrStays) {
  Scene scene;
  const Thing original{.score = 0.4F};
  const Thing ghost{.x = 500, .score = 0.6F};
  EXPECT_EQ(scene.next({original}, 25), Ids{1});
  Ids ids;
  for (int frame = 0; frame < 10; ++frame) {
    ids = scene.next({original, ghost, {.x = 900.0F + 3 * frame, .score = 0.4F}});
  }
  EXPECT_EQ(ids, (Ids{1, kNoId, 2}));
  EXPECT_EQ(scene.next({ghost}, 25 * 29), Ids{kNoId});
  EXPECT_EQ(scene.next({ghost}, 25), Ids{3});
}

TEST(Tracker, AWeakBoxCarriesATrackForAWhileButStartsNone) {
  Scene scene;
  scene.next({{}}, 2);
  const std::vector<Thing> weak = {{.x = 500, .score = 0.2F}, {.score = 0.15F}};
  EXPECT_EQ(scene.next(weak, 25 * 5), (Ids{kDropped, 1}));
  EXPECT_EQ(scene.next({{}}), Ids{1});
  EXPECT_EQ(scene.next(weak, 25 * 11), (Ids{kDropped, kDropped}));
}

TEST(Tracker, FindsAnObjectAgainBeyondWhatHidIt) {
  Scene scene;
  for (int frame = 0; frame < 25; ++frame) scene.next({{.x = 4.0F * frame}});
  scene.next({}, 35);
  // Another stands where it was last seen.
  EXPECT_EQ(scene.next({{.x = 96}, {.x = 240}}), (Ids{kNoId, 1}));
}

TEST(Tracker, GoesByTimeAndNotByTheCountOfFrames) {
  Scene scene;
  // A file of walkers, in which each comes to where the one ahead was, 0.8 s later.
  const auto file = [&](double seconds) {
    const auto x = static_cast<float>(100 * seconds);
    return scene.at(1e9 + seconds, {{.x = x}, {.x = x + 80}, {.x = x + 160}});
  };
  for (int frame = 0; frame < 25; ++frame) file(frame * 0.04);
  for (const double seconds : {1.76, 1.77, 2.2, 3.0, 3.04, 3.84}) {
    EXPECT_EQ(file(seconds), (Ids{1, 2, 3})) << seconds;
  }
}

TEST(Tracker, FollowsWhatMovesByMoreThanItsWidthInAFrame) {
  Scene scene;
  scene.at(0, {{}});
  for (int frame = 1; frame < 10; ++frame) {
    EXPECT_EQ(scene.at(frame * 0.5, {{.x = 100.0F + 60 * frame}}), Ids{1});
  }
}

TEST(Tracker, ForgetsOverALongGapUnlessEveryGapIsLong) {
  Scene camera;
  camera.next({{}}, 10);
  EXPECT_EQ(camera.at(60, {{}}), Ids{kNoId});
  EXPECT_EQ(camera.next({{}}), Ids{2});

  Scene lapse;
  lapse.at(0, {{}});
  for (const int minutes : {1, 2, 4, 5}) EXPECT_EQ(lapse.at(60.0 * minutes, {{}}), Ids{1});
}

TEST(Tracker, OutlastsTimesThatStandStillGoBackOrAreNoNumbers) {
  Scene scene;
  float x = 0;
  for (int frame = 0; frame < 10; ++frame) scene.at(100 + frame * 0.04, {{.x = x += 4}});
  const std::vector<double> times = {100.36, 100.36, 0,          100.52, kNan, kInfinity,
                                     100.64, 3,      -kInfinity, 3.08,   3.12};
  for (const double seconds : times) EXPECT_EQ(scene.at(seconds, {{.x = x += 4}}), Ids{1});

  Scene stopped;
  stopped.at(0, {{}});
  EXPECT_EQ(stopped.at(0, {{}}), Ids{1});
  for (int frame = 0; frame < 100; ++frame) stopped.at(0, {});
  EXPECT_EQ(stopped.at(0, {{}}), Ids{kNoId});
}

TEST(Tracker, ACarThatIsCalledATruckKeepsItsId) {
  Scene scene;
  const Thing car{.label = 2};
  const Thing truck{.x = 101, .score = 0.8F, .label = 7, .width = 42};
  scene.next({car}, 5);
  EXPECT_EQ(scene.next({truck}), Ids{1});
  EXPECT_EQ(scene.next({car}), Ids{1});
  EXPECT_EQ(scene.next({car, truck}, 10), (Ids{1, kNoId}));
  EXPECT_EQ(scene.next({truck}, 50), Ids{1});
}

TEST(Tracker, ARiderDoesNotTakeTheBicyclesId) {
  const Thing bicycle{.y = 110, .label = 1, .width = 64, .height = 60};
  const Thing rider{.label = 0, .width = 48};
  Scene scene;
  scene.next({bicycle}, 5);
  EXPECT_EQ(scene.next({rider}, 5), Ids{2});
  EXPECT_EQ(scene.next({bicycle, rider}), (Ids{1, 2}));
}

TEST(Tracker, TellsRotatedBoxesApartThatHaveOneUprightBox) {
  constexpr float kSlant = std::numbers::pi_v<float> / 4;
  const auto crossed = [](const RotatedBox& first, const RotatedBox& second) {
    Detections found;
    found.boxes = {{60, 60, 140, 140}, {60, 60, 140, 140}};
    found.scores = {0.9F, 0.9F};
    found.label_ids = {0, 0};
    found.rotated_boxes = {first, second};
    return found;
  };
  const RotatedBox rising = {100, 100, 100, 12, -kSlant};
  const RotatedBox falling = {100, 100, 100, 12, kSlant};
  const RotatedBox falling_again = {100, 100, 12, 100, 3 * kSlant};
  Scene scene;
  scene.show(0, crossed(rising, falling));
  EXPECT_EQ(scene.show(0.04, crossed(rising, falling)), (Ids{1, 2}));
  EXPECT_EQ(scene.show(0.08, crossed(falling, rising)), (Ids{2, 1}));
  EXPECT_EQ(scene.show(0.12, crossed(rising, falling_again)), (Ids{1, 2}));
  EXPECT_EQ(scene.show(0.16, crossed({100, 100, 100, 12, kNan}, falling)), (Ids{kNoId, 2}));
}

TEST(Tracker, ABoxWithNoAreaOrNoNumberGetsNoIdAndHarmsNoOther) {
  const std::vector<Thing> things = {{.x = kNan},
                                     {.width = 0},
                                     {.height = -80},
                                     {.y = kInfinity},
                                     {.width = 3e38F},
                                     {.score = kNan},
                                     {}};
  EXPECT_EQ(Scene().next(things, 10), (Ids{kNoId, kNoId, kNoId, kNoId, kNoId, kDropped, 1}));
}

TEST(Tracker, KeepsThousandsOfObjectsApartInAnyOrder) {
  std::mt19937 random(3);
  Ids order(3000);
  std::iota(order.begin(), order.end(), 1);
  Scene scene;
  for (int frame = 0; frame < 5; ++frame) {
    if (frame > 1) std::ranges::shuffle(order, random);
    std::vector<Thing> things;
    things.reserve(order.size());
    for (const int64_t id : order) {
      const int64_t line = id / 60;  // Each box overlaps its neighbours.
      things.push_back({.x = 20.0F * (id % 60) + 2 * frame, .y = 40.0F * line});
    }
    EXPECT_EQ(scene.next(things), frame == 0 ? Ids(order.size(), kNoId) : order);
  }
}

TEST(Tracker, RemembersOnlySoManyLostTracksAndTheNewestOfThem) {
  Scene scene;
  double seconds = 0;  // Too little passes for any to be forgotten for their age.
  const auto row = [&](int y) {
    std::vector<Thing> things(500, {.y = 1000.0F * y});
    for (size_t i = 0; i < things.size(); ++i) things[i].x = 100.0F * i;
    return scene.at(seconds += 1e-6, things).front();
  };
  for (int frame = 0; frame < 24; ++frame) row(frame / 2);
  EXPECT_EQ(row(8), 8 * 500 + 1);
  EXPECT_EQ(row(0), kNoId);
}

TEST(Tracker, NeverGivesAnIdTwiceInAFrameNorLeavesAGapWhateverItIsShown) {
  std::mt19937 random(4);
  const auto any = [&](float most) {
    const std::array odd = {kNan, kInfinity, -kInfinity, 0.0F, 1e-3F, -1.0F, 9e6F, 3e38F};
    if (random() % 30 == 0) return odd[random() % odd.size()];
    return std::uniform_real_distribution(0.0F, most)(random);
  };
  Scene scene;
  std::set<int64_t> given;
  for (int frame = 0; frame < 1000; ++frame) {
    std::vector<Thing> things(random() % 40);
    for (Thing& thing : things) {
      thing = {any(200), any(200), any(1), static_cast<int32_t>(random() % 3), any(99), any(99)};
    }
    Ids ids = scene.at(frame * 0.1 + any(0.3F), things);
    std::erase_if(ids, [](int64_t id) { return id < 1; });
    ASSERT_EQ(std::set(ids.begin(), ids.end()).size(), ids.size());
    given.insert(ids.begin(), ids.end());
  }
  ASSERT_GT(given.size(), 100);
  EXPECT_EQ(*given.rbegin(), std::ssize(given));
}

}  // namespace
}  // namespace boxcar
