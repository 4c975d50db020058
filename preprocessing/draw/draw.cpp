#include "preprocessing/draw/draw.h"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "engine/base/text.h"

namespace boxcar {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr size_t kLongestLabel = 60;

/// Hues a golden angle apart, so that neighbouring ids look unlike, and all light enough for black
/// text.
cv::Scalar color_of(int label_id) {
  const double hue = label_id * 2.399963;
  const auto channel = [&](int c) { return 170 + 85 * std::cos(hue - c * 2 * CV_PI / 3); };
  return {channel(0), channel(1), channel(2)};
}

/// The font has only ASCII: any other character shows as one question mark.
std::string caption_of(const std::string& label, float score) {
  std::string text;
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

}  // namespace

void draw_boxes(Image& image, std::span<const Corners> boxes, std::span<const float> scores,
                std::span<const int32_t> label_ids, std::span<const std::string> labels) {
  const Size size = image.size();
  cv::Mat canvas(size.height, size.width, CV_8UC3, image.data());
  // Lines and text keep their share of the picture, as it will be shrunk to fit a screen.
  const double zoom = std::clamp((size.height + size.width) / 1100.0, 0.8, 30.0);
  const int line = static_cast<int>(std::lround(2 * zoom));
  const int stroke = static_cast<int>(std::lround(zoom));
  const double font_scale = 0.45 * zoom;

  // Every outline goes first, so that none crosses a caption.
  for (size_t i = boxes.size(); i-- > 0;) {
    cv::rectangle(canvas, pixel_at(boxes[i][0], boxes[i][1], size),
                  pixel_at(boxes[i][2], boxes[i][3], size), color_of(label_ids[i]), line);
  }
  for (size_t i = boxes.size(); i-- > 0;) {
    const std::string caption = caption_of(labels[i], scores[i]);
    int descent = 0;
    const cv::Size text = cv::getTextSize(caption, kFont, font_scale, stroke, &descent);
    const cv::Size tag(text.width + 2 * line, text.height + descent + line);
    // Above the box where there is room, else inside it.
    cv::Point corner = pixel_at(boxes[i][0], boxes[i][1], size);
    corner.x = std::max(std::min(corner.x - line / 2, size.width - tag.width), 0);
    if (corner.y >= tag.height) corner.y -= tag.height;
    cv::rectangle(canvas, cv::Rect(corner, tag), color_of(label_ids[i]), cv::FILLED);
    cv::putText(canvas, caption, corner + cv::Point(line, text.height + line), kFont, font_scale,
                cv::Scalar::all(0), stroke, cv::LINE_AA);
  }
}

}  // namespace boxcar
