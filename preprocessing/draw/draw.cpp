#include "preprocessing/draw/draw.h"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "engine/base/text.h"
#include "engine/masks/region.h"
#include "engine/masks/rle.h"

namespace boxcar {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr size_t kLongestLabel = 60;
constexpr double kMaskOpacity = 0.45;

/// Hues a golden angle apart, so that neighbouring ids look unlike, and all light enough for black
/// text.
cv::Scalar color_of(int64_t id) {
  const double hue = static_cast<double>(id) * 2.399963;
  const auto channel = [&](int c) { return 170 + 85 * std::cos(hue - c * 2 * CV_PI / 3); };
  return {channel(0), channel(1), channel(2)};
}

TrackId track_of(const Detections& found, size_t i) {
  return found.track_ids.empty() ? std::nullopt : found.track_ids[i];
}

cv::Scalar color_of(const Detections& found, size_t i) {
  return color_of(track_of(found, i).value_or(found.label_ids[i]));
}

/// The font has only ASCII: any other character shows as one question mark.
std::string caption_of(const std::string& label, float score, TrackId track) {
  std::string text = track ? cat('#', *track, label.empty() ? "" : " ") : "";
  for (const char32_t letter : from_utf8(valid_utf8(label)).substr(0, kLongestLabel)) {
    text += letter >= ' ' && letter <= '~' ? static_cast<char>(letter) : '?';
  }
  return cat(text, text.empty() ? "" : " ", std::lround(score * 100), '%');
}

cv::Point pixel_at(float x, float y, Size size) {
  const auto within = [](float value, int side) {
    return value > 0 ? static_cast<int>(std::lround(std::min<float>(value, side - 1))) : 0;
  };
  return {within(x, size.width), within(y, size.height)};
}

/// For the end of a slanted line, which would turn if it were moved into the image.
cv::Point point_at(float x, float y) {
  const auto bounded = [](float value) {
    constexpr float kFar = 2 * kMaxImageSide;
    return static_cast<int>(std::lround(value > -kFar ? std::min(value, kFar) : -kFar));
  };
  return {bounded(x), bounded(y)};
}

std::vector<Region> regions_of(const Detections& found, Size size) {
  std::vector<Region> regions;
  regions.reserve(found.size());
  for (const Mask& mask : found.masks) regions.push_back(region_of_runs(run_lengths(mask)));
  for (const Polygons& polygons : found.polygons) {
    std::vector<std::vector<double>> exact;
    exact.reserve(polygons.size());
    for (const auto& points : polygons) exact.emplace_back(points.begin(), points.end());
    regions.push_back(region_of_polygons(exact, size));
  }
  return regions;
}

/// Tints each pixel once, by the best mask that has it, so that a heap of masks hides nothing. It
/// goes a column at a time, as the runs do, and so needs no bitmap.
void draw_masks(cv::Mat& canvas, const Detections& found) {
  const std::vector<Region> regions = regions_of(found, {canvas.rows, canvas.cols});
  if (regions.empty()) return;
  std::vector<cv::Vec3d> tints(regions.size());
  for (size_t i = 0; i < tints.size(); ++i) {
    tints[i] = kMaskOpacity * cv::Vec3d(color_of(found, i).val);
  }
  std::vector<size_t> next(regions.size());  // Each one's first span that is not behind us.
  std::vector<int> owners(canvas.rows);
  for (int x = 0; x < canvas.cols; ++x) {
    const int64_t top = int64_t{x} * canvas.rows;
    const int64_t bottom = top + canvas.rows;
    std::ranges::fill(owners, -1);
    for (size_t i = regions.size(); i-- > 0;) {
      for (size_t& at = next[i]; at < regions[i].size() && regions[i][at].begin < bottom; ++at) {
        const auto [begin, end] = regions[i][at];
        std::fill(owners.begin() + (std::max(begin, top) - top),
                  owners.begin() + (std::min(end, bottom) - top), static_cast<int>(i));
        if (end > bottom) break;
      }
    }
    for (int y = 0; y < canvas.rows; ++y) {
      if (owners[y] < 0) continue;
      auto& pixel = canvas.at<cv::Vec3b>(y, x);
      pixel = (1 - kMaskOpacity) * cv::Vec3d(pixel) + tints[owners[y]];
    }
  }
}

std::vector<cv::Point> corners_of(const RotatedBox& box) {
  const auto [x, y, width, height, radians] = box;
  const float cos = std::cos(radians);
  const float sin = std::sin(radians);
  std::vector<cv::Point> corners;
  corners.reserve(4);
  for (const auto& [along, across] :
       {std::pair(-0.5F, -0.5F), {0.5F, -0.5F}, {0.5F, 0.5F}, {-0.5F, 0.5F}}) {
    corners.push_back(point_at(x + along * width * cos - across * height * sin,
                               y + along * width * sin + across * height * cos));
  }
  return corners;
}

/// Limbs have the box's colour, and each keypoint one of its own.
void draw_keypoints(cv::Mat& canvas, const Keypoints& keypoints, const DetailSpec& details,
                    const cv::Scalar& color, int line) {
  const auto shows = [&](size_t k) {
    return k < keypoints.size() && keypoints[k][2] >= details.keypoint_threshold;
  };
  const auto place = [&](size_t k) { return point_at(keypoints[k][0], keypoints[k][1]); };
  for (const auto& [start, end] : details.skeleton) {
    if (shows(start) && shows(end)) {
      cv::line(canvas, place(start), place(end), color, line, cv::LINE_AA);
    }
  }
  for (int k = 0; k < std::ssize(keypoints); ++k) {
    if (shows(k)) cv::circle(canvas, place(k), line + 1, color_of(k + 1), cv::FILLED, cv::LINE_AA);
  }
}

/// A box's top left corner, or a rotated one's highest.
cv::Point caption_place(const Detections& found, size_t i, Size size) {
  if (found.rotated_boxes.empty()) return pixel_at(found.boxes[i][0], found.boxes[i][1], size);
  const cv::Point top = std::ranges::min(corners_of(found.rotated_boxes[i]), {},
                                         [](cv::Point at) { return std::pair(at.y, at.x); });
  return pixel_at(top.x, top.y, size);
}

}  // namespace

void draw_detections(Image& image, const Detections& found, const DetailSpec& details) {
  draw_detections(image.data(), image.size(), found, details);
}

void draw_detections(uint8_t* pixels, Size size, const Detections& found,
                     const DetailSpec& details) {
  cv::Mat canvas(size.height, size.width, CV_8UC3, pixels);
  // Lines and text keep their share of the picture, as it will be shrunk to fit a screen.
  const double zoom = std::clamp((size.height + size.width) / 1100.0, 0.8, 30.0);
  const int line = static_cast<int>(std::lround(2 * zoom));
  const int stroke = static_cast<int>(std::lround(zoom));
  const double font_scale = 0.45 * zoom;

  draw_masks(canvas, found);
  // Every outline goes first, so that none crosses a caption.
  for (size_t i = found.size(); i-- > 0;) {
    const cv::Scalar color = color_of(found, i);
    if (found.rotated_boxes.empty()) {
      const auto [x1, y1, x2, y2] = found.boxes[i];
      cv::rectangle(canvas, pixel_at(x1, y1, size), pixel_at(x2, y2, size), color, line);
    } else {
      cv::polylines(canvas, corners_of(found.rotated_boxes[i]), true, color, line, cv::LINE_AA);
    }
    if (!found.keypoints.empty()) draw_keypoints(canvas, found.keypoints[i], details, color, line);
  }
  for (size_t i = found.size(); i-- > 0;) {
    const std::string caption = caption_of(found.labels[i], found.scores[i], track_of(found, i));
    int descent = 0;
    const cv::Size text = cv::getTextSize(caption, kFont, font_scale, stroke, &descent);
    const cv::Size tag(text.width + 2 * line, text.height + descent + line);
    // Above the box where there is room, else inside it.
    cv::Point corner = caption_place(found, i, size);
    corner.x = std::max(std::min(corner.x - line / 2, size.width - tag.width), 0);
    if (corner.y >= tag.height) corner.y -= tag.height;
    cv::rectangle(canvas, cv::Rect(corner, tag), color_of(found, i), cv::FILLED);
    cv::putText(canvas, caption, corner + cv::Point(line, text.height + line), kFont, font_scale,
                cv::Scalar::all(0), stroke, cv::LINE_AA);
  }
}

}  // namespace boxcar
