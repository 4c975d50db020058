#include <algorithm>
#include <cmath>
#include <random>

#include "engine/masks/make_masks.h"
#include "engine/masks/outline.h"
#include "engine/masks/rle.h"
#include "tests/support/errors.h"

namespace boxcar {
namespace {

using testing::ElementsAre;

/// Column by column.
using Bitmap = std::vector<bool>;

/// From nearly empty to nearly full, so with specks, holes, and pieces that touch at a corner.
Bitmap noise(Size size, int seed) {
  std::minstd_rand random(seed + 1);
  std::bernoulli_distribution inside(seed % 11 / 10.0);
  Bitmap bitmap(static_cast<size_t>(size.height) * size.width);
  std::generate(bitmap.begin(), bitmap.end(), [&] { return inside(random); });
  return bitmap;
}

std::vector<Strip> strips_of(const Bitmap& bitmap, Size size) {
  std::vector<Strip> strips;
  for (int at = 0; at < std::ssize(bitmap); ++at) {
    const int y = at % size.height;
    if (!bitmap[at]) continue;
    if (y == 0 || !bitmap[at - 1]) strips.push_back({at / size.height, y});
    strips.back().bottom = y + 1;
  }
  return strips;
}

Bitmap decoded(const Mask& mask) {
  Bitmap bitmap;
  bool inside = false;
  for (const uint32_t length : run_lengths(mask)) {
    bitmap.insert(bitmap.end(), length, inside);
    inside = !inside;
  }
  return bitmap;
}

/// The union of the polygons, each filled by the even-odd rule.
Bitmap filled(const Polygons& polygons, Size size) {
  Bitmap bitmap(static_cast<size_t>(size.height) * size.width);
  for (int at = 0; at < std::ssize(bitmap); ++at) {
    const int column = at / size.height;
    const double x = column + 0.5;
    const double y = at % size.height + 0.5;
    bitmap[at] = std::ranges::any_of(polygons, [&](const std::vector<float>& p) {
      bool inside = false;
      for (size_t i = 0, j = p.size() - 2; i < p.size(); j = i, i += 2) {
        if ((p[i] > x) != (p[j] > x) &&
            y < p[i + 1] + (x - p[i]) * (p[j + 1] - p[i + 1]) / (p[j] - p[i]))
          inside = !inside;
      }
      return inside;
    });
  }
  return bitmap;
}

TEST(Rle, IsWhatPycocotoolsWrites) {
  const std::vector<uint32_t> lengths = {0, 5, 1000, 2, 30, 100000, 963};
  const Mask mask = from_run_lengths({300, 340}, lengths);
  EXPECT_EQ(mask.counts, "05Xo0MfQOndQ3Um0");
  EXPECT_EQ(run_lengths(mask), lengths);
}

TEST(Rle, StripsThatMeetAcrossColumnsAreOneRun) {
  RunWriter writer({4, 3});
  for (const Strip strip : {Strip{0, 0, 1}, {0, 2, 4}, {1, 0, 4}, {2, 0, 1}, {2, 3, 4}})
    writer.add(strip);
  EXPECT_THAT(run_lengths(std::move(writer).finish()), ElementsAre(0, 1, 1, 7, 2, 1));
  EXPECT_THAT(run_lengths(RunWriter({4, 3}).finish()), ElementsAre(12));
}

TEST(Rle, RefusesCountsThatAreNotOfItsSize) {
  EXPECT_THAT([] { run_lengths({{4, 3}, "5"}); }, FailsWith("cover 5 pixels"));
  EXPECT_THAT([] { run_lengths({{4, 3}, "<P"}); }, FailsWith("cover"));
  EXPECT_THAT([] { run_lengths({{4, 3}, "~"}); }, FailsWith("not COCO's"));
  EXPECT_THAT([] { run_lengths({{4, 3}, std::string(20, 'o')}); }, FailsWith("not COCO's"));
  EXPECT_THAT([] { run_lengths({{4, 3}, "O="}); }, FailsWith("a run of -1"));
}

TEST(Outline, HoldsExactlyTheMasksPixels) {
  for (int seed = 0; seed < 600; ++seed) {
    const Size size = {1 + seed % 23, 1 + seed % 19};
    const Bitmap bitmap = noise(size, seed);
    const Polygons polygons = outline(strips_of(bitmap, size));
    ASSERT_EQ(filled(polygons, size), bitmap) << seed;
    for (const std::vector<float>& polygon : polygons) ASSERT_GE(polygon.size(), 6U) << seed;
  }
}

TEST(Outline, ARingIsOnePolygonWithFarFewerCornersThanSteps) {
  constexpr Size kSize = {420, 420};
  Bitmap ring;
  for (int x = 0; x < kSize.width; ++x) {
    for (int y = 0; y < kSize.height; ++y)
      ring.push_back(std::abs(std::hypot(x - 210, y - 210) - 150) < 50);
  }
  const std::vector<Strip> strips = strips_of(ring, kSize);
  const Polygons polygons = outline(strips);
  ASSERT_EQ(polygons.size(), 1U);
  EXPECT_EQ(filled(polygons, kSize), ring);
  constexpr size_t kSteps = size_t{8} * (200 + 100);
  EXPECT_LT(polygons[0].size() / 2, kSteps / 3);
}

MaskSource random_source(MaskKind kind, int64_t detections) {
  std::minstd_rand random(1);
  const auto uniform = [&](Shape shape, float least) {
    Tensor tensor({DType::kF32, std::move(shape)});
    for (float& value : tensor.values<float>())
      value = std::uniform_real_distribution<float>(least, 1)(random);
    return tensor;
  };
  if (!has_prototypes(kind)) return {kind, uniform({1, detections, 28, 28}, 0)};
  return {kind, uniform({1, detections, 11}, -1), uniform({1, 160, 160, 11}, -1), {640, 640}};
}

WayBack stretch_to(Size size) {
  const Affine affine = {.scale_x = static_cast<float>(size.width) / 640,
                         .scale_y = static_cast<float>(size.height) / 640};
  return {affine, size, size};
}

Bitmap pixel_by_pixel(const SoftMask& soft, Size size) {
  Bitmap bitmap(static_cast<size_t>(size.height) * size.width);
  for (int x = 0; x < std::ssize(soft.across.pixels); ++x) {
    for (int y = 0; y < std::ssize(soft.down.pixels); ++y) {
      const Taps& across = soft.across.pixels[x];
      const Taps& down = soft.down.pixels[y];
      float value = 0;
      for (int j = 0; j < Taps::kCount; ++j) {
        float line = 0;
        for (int i = 0; i < Taps::kCount; ++i) {
          const int column = across.first + i - soft.across.first_cell();
          const int row = down.first + j - soft.down.first_cell();
          line += across.weights[i] * soft.cells.at(column * soft.down.cells() + row);
        }
        value += down.weights[j] * line;
      }
      bitmap.at((soft.across.first_pixel + x) * size.height + soft.down.first_pixel + y) =
          value > soft.threshold;
    }
  }
  return bitmap;
}

TEST(Masks, SkippingWhatIsFarFromAnEdgeChangesNoPixel) {
  const std::vector<Corners> boxes = {{-30, -30, 700, 700}, {100.3F, 50, 300, 90.7F},
                                      {5, 5, 5, 5},         {630, 630, 641, 640},
                                      {900, 0, 990, 90},    {-1e30F, 50, 1e30F, 20}};
  for (const MaskKind kind :
       {MaskKind::kUltralytics, MaskKind::kYoloV5, MaskKind::kTorchvision, MaskKind::kDetectron2}) {
    const MaskSource source = random_source(kind, std::ssize(boxes));
    for (const Size size : {Size{1, 1}, {37, 61}, {333, 700}}) {
      WayBack way_back = stretch_to(size);
      if (size.height % 2 == 1) way_back.letterbox = {size, {}};
      const MadeMasks made = make_masks(source, boxes, way_back, MaskFormat::kRle, 300);
      for (int64_t i = 0; i < std::ssize(boxes); ++i) {
        const Bitmap expected = pixel_by_pixel(soft_mask_of(source, i, boxes[i], way_back), size);
        EXPECT_EQ(decoded(made.masks[i]), expected) << i << " at " << size.width;
        EXPECT_EQ(made.is_empty[i] != 0, std::ranges::count(expected, true) == 0);
      }
    }
  }
}

TEST(Masks, NoiseCannotTakeMoreThanWasReserved) {
  const MaskSource source = random_source(MaskKind::kUltralytics, 300);
  const std::vector<Corners> boxes(300, {0, 0, 640, 640});
  const WayBack way_back = stretch_to({640, 640});
  for (const MaskFormat format : {MaskFormat::kRle, MaskFormat::kPolygons}) {
    EXPECT_THAT([&] { make_masks(source, boxes, way_back, format, 300); }, FailsWith("reserved"));
    EXPECT_THAT(make_masks(source, {boxes.data(), 2}, way_back, format, 300).is_empty,
                ElementsAre(0, 0));
  }
  EXPECT_LT(mask_bytes({3000, 4000}, {480, 640}, 300, 16), 100'000'000U);
}

}  // namespace
}  // namespace boxcar
