#include "engine/evaluation/yolo_labels.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "engine/base/ascii.h"
#include "engine/base/error.h"
#include "engine/evaluation/label_numbers.h"

namespace boxcar {
namespace {

using Object = CocoDataset::Object;

constexpr size_t kBoxNumbers = 4;
constexpr double kMostClassId = 1e6;
// A rotated box's corner may lie outside its photo, but a number further out is in pixels.
constexpr double kLeastShare = -1;
constexpr double kMostShare = 2;

bool is_whole(double number) { return number >= 0 && number == std::floor(number); }

/// Empty for a blank line.
std::vector<double> numbers_in(std::string_view line) {
  std::vector<double> numbers;
  for (size_t end = 0, at = 0; (at = line.find_first_not_of(" \t", end)) != line.npos;) {
    end = line.find_first_of(" \t", at);
    numbers.push_back(parse_label_number(line.substr(at, end - at)));
  }
  return numbers;
}

YoloRow row_of(size_t line, std::vector<double> numbers) {
  require(numbers.size() > kBoxNumbers, "it has ", numbers.size(),
          " numbers, and needs five: the class id, the centre's x and y, the width and the height");
  require(is_whole(numbers[0]) && numbers[0] <= kMostClassId,
          "it must start with a class id, a whole number from 0, and starts with ", numbers[0]);
  const auto class_id = static_cast<size_t>(numbers[0]);
  numbers.erase(numbers.begin());
  return {line, class_id, std::move(numbers)};
}

bool fits(const YoloRow& row, YoloKeypointShape shape) {
  const size_t count = row.numbers.size();
  return shape.count > 0 && (count == shape.row_numbers() || count == shape.row_numbers() + 1);
}

/// Whether every third number after the box is one of COCO's visibilities.
bool has_visibilities(const YoloRow& row) {
  for (size_t i = kBoxNumbers + 2; i < row.numbers.size(); i += 3) {
    if (!is_whole(row.numbers[i]) || row.numbers[i] > 2) return false;
  }
  return true;
}

double share(double number) {
  require(number >= kLeastShare && number <= kMostShare, number,
          " is not from 0 to 1; divide pixels by the photo's width and height");
  return number;
}

void read_box(const std::vector<double>& numbers, Object& object) {
  const double width = share(numbers[2]);
  const double height = share(numbers[3]);
  require(width >= 0 && height >= 0, "the box has a negative width or height");
  object.box = {share(numbers[0]) - width / 2, share(numbers[1]) - height / 2, width, height};
}

void read_keypoints(const std::vector<double>& numbers, YoloKeypointShape shape, Object& object) {
  object.keypoints.reserve(3 * shape.count);
  for (size_t at = kBoxNumbers; at < shape.row_numbers(); at += shape.numbers_each) {
    const double x = numbers[at];
    const double y = numbers[at + 1];
    // With no visibility, Ultralytics takes a negative place for "not labelled".
    const bool labelled = shape.numbers_each == 3 ? numbers[at + 2] > 0 : x >= 0 && y >= 0;
    object.keypoints.insert(object.keypoints.end(),
                            {labelled ? share(x) : 0, labelled ? share(y) : 0, labelled ? 2.0 : 0});
    object.has_labelled_keypoints |= labelled;
  }
}

void read_polygon(const std::vector<double>& numbers, Object& object) {
  std::vector<double>& polygon = object.polygons.emplace_back(numbers.size() / 2 * 2);
  std::array least = {kMostShare, kMostShare};
  std::array most = {kLeastShare, kLeastShare};
  for (size_t i = 0; i < polygon.size(); ++i) {
    polygon[i] = share(numbers[i]);
    least[i % 2] = std::min(least[i % 2], polygon[i]);
    most[i % 2] = std::max(most[i % 2], polygon[i]);
  }
  object.box = {least[0], least[1], most[0] - least[0], most[1] - least[1]};
}

double area_within(const std::vector<double>& polygon) {
  double twice = 0;
  for (size_t i = 0; i < polygon.size(); i += 2) {
    const size_t next = (i + 2) % polygon.size();
    twice += polygon[i] * polygon[next + 1] - polygon[next] * polygon[i + 1];
  }
  return std::abs(twice) / 2;
}

using Ring = std::vector<std::array<float, 2>>;

Ring::iterator nearest_corner(Ring& ring, std::array<float, 2> to) {
  return std::ranges::min_element(
      ring, {}, [&](const auto& at) { return std::hypot(at[0] - to[0], at[1] - to[1]); });
}

/// A row holds one polygon, so a mask's pieces are joined by cuts of no width.
Ring joined(const Polygons& pieces) {
  Ring whole;
  for (const std::vector<float>& numbers : pieces) {
    Ring piece(numbers.size() / 2);
    for (size_t i = 0; i < piece.size(); ++i) piece[i] = {numbers[2 * i], numbers[2 * i + 1]};
    if (whole.empty() || piece.empty()) {
      whole.insert(whole.end(), piece.begin(), piece.end());
      continue;
    }
    std::ranges::rotate(piece, nearest_corner(piece, *nearest_corner(whole, piece[0])));
    const auto from = nearest_corner(whole, piece[0]);
    piece.push_back(piece[0]);
    piece.push_back(*from);
    whole.insert(from + 1, piece.begin(), piece.end());
  }
  return whole;
}

/// In the order of Ultralytics' `xyxyxyxy`.
Ring corners_of(const RotatedBox& box) {
  const float cos = std::cos(box[4]);
  const float sin = std::sin(box[4]);
  const auto corner = [&](float along, float across) {
    return std::array{box[0] + along * box[2] * cos - across * box[3] * sin,
                      box[1] + along * box[2] * sin + across * box[3] * cos};
  };
  return {corner(0.5F, 0.5F), corner(0.5F, -0.5F), corner(-0.5F, -0.5F), corner(-0.5F, 0.5F)};
}

/// Empty for a detection that is written as a box.
Ring outline_of(const Detections& found, size_t i) {
  if (!found.rotated_boxes.empty()) return corners_of(found.rotated_boxes[i]);
  if (found.polygons.empty()) return {};
  Ring ring = joined(found.polygons[i]);
  if (ring.size() >= 3) return ring;
  // Ultralytics refuses a file that mixes boxes with polygons, so an empty mask becomes its box.
  const auto [left, top, right, bottom] = found.boxes[i];
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

}  // namespace

std::vector<YoloRow> parse_yolo_rows(std::string_view text) {
  require(text.find('\0') == text.npos, "it is not plain text; save the file as UTF-8");
  text = without_byte_order_mark(text);
  std::vector<YoloRow> rows;
  for (size_t line = 1; !text.empty(); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    with_context(cat("line ", line), [&] {
      std::vector<double> numbers = numbers_in(text.substr(0, end));
      if (!numbers.empty()) rows.push_back(row_of(line, std::move(numbers)));
    });
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  return rows;
}

YoloKeypointShape keypoint_shape_of(std::span<const std::vector<YoloRow>> files,
                                    size_t model_keypoints) {
  std::vector<const YoloRow*> long_rows;
  for (const std::vector<YoloRow>& rows : files) {
    for (const YoloRow& row : rows) {
      if (row.numbers.size() > kBoxNumbers + 1) long_rows.push_back(&row);
    }
  }
  if (long_rows.empty()) return {};
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(long_rows, [&](const YoloRow* row) { return holds(*row); });
  };
  for (const size_t numbers_each : {3, 2}) {
    const YoloKeypointShape shape{model_keypoints, numbers_each};
    if (all([&](const YoloRow& row) { return fits(row, shape); })) return shape;
  }
  // A polygon has an even count of numbers, and polygons seldom all have the same count.
  const size_t count = long_rows[0]->numbers.size();
  const bool could_be_keypoints = (count - kBoxNumbers) % 3 == 0 && all([&](const YoloRow& row) {
                                    return row.numbers.size() == count;
                                  });
  require(!could_be_keypoints || (count % 2 == 0 && !all(has_visibilities)), "rows of ", count + 1,
          " numbers may be polygons, or boxes with ", (count - kBoxNumbers) / 3,
          " keypoints; for keypoints, put 'kpt_shape: [", (count - kBoxNumbers) / 3,
          ", 3]' in the data set's data.yaml, and for polygons, remove any score at their end");
  return {};
}

bool has_extra_column(const YoloRow& row, YoloKeypointShape keypoints) {
  return fits(row, keypoints) ? row.numbers.size() > keypoints.row_numbers()
                              : row.numbers.size() % 2 == 1;
}

Object to_object(const YoloRow& row, YoloKeypointShape keypoints) {
  Object object{row.class_id};
  const std::vector<double>& numbers = row.numbers;
  if (numbers.size() <= kBoxNumbers + 1) {
    read_box(numbers, object);
  } else if (keypoints.count == 0) {
    read_polygon(numbers, object);
  } else {
    require(fits(row, keypoints), "it has ", numbers.size() + 1, " numbers, and kpt_shape [",
            keypoints.count, ", ", keypoints.numbers_each, "] needs ", keypoints.row_numbers() + 1);
    read_box(numbers, object);
    read_keypoints(numbers, keypoints, object);
  }
  const double last = numbers.back();
  require(!has_extra_column(row, keypoints) || is_whole(last) || (last >= 0 && last <= 1),
          "its last number, ", last,
          ", is neither a score nor a track id; write a rotated box as its four corners");
  return object;
}

void scale_to_pixels(std::vector<Object>& objects, Size size) {
  const std::array<double, 3> scales = {1.0 * size.width, 1.0 * size.height, 1};
  const auto scale = [&](auto& numbers, size_t period) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] =
          std::clamp<double>(numbers[i] * scales[i % period], -kMaxImageSide, kMaxImageSide);
    }
  };
  for (Object& object : objects) {
    scale(object.box, 2);
    scale(object.keypoints, 3);
    object.area = object.box[2] * object.box[3];
    for (std::vector<double>& polygon : object.polygons) {
      scale(polygon, 2);
      object.area = area_within(polygon);
    }
  }
}

std::string yolo_text(const Detections& found, std::span<const size_t> class_ids, Size size,
                      float keypoint_threshold) {
  // Ultralytics drops a whole photo for one number that is outside it.
  const auto across = [&](double x) { return std::clamp(x / size.width, 0.0, 1.0); };
  const auto down = [&](double y) { return std::clamp(y / size.height, 0.0, 1.0); };
  std::ostringstream text;
  text << std::fixed << std::setprecision(6);
  const auto put = [&](double x, double y) { text << ' ' << x << ' ' << y; };
  const auto put_keypoints = [&](const Keypoints& keypoints) {
    for (const auto& [x, y, score] : keypoints) {
      const bool seen =
          score >= keypoint_threshold && x >= 0 && y >= 0 && x <= size.width && y <= size.height;
      put(seen ? across(x) : 0, seen ? down(y) : 0);
      text << (seen ? " 2" : " 0");
    }
  };
  for (size_t i = 0; i < found.size(); ++i) {
    text << class_ids[i];
    const Ring outline = outline_of(found, i);
    for (const auto& [x, y] : outline) put(across(x), down(y));
    if (outline.empty()) {
      const auto [left, top, right, bottom] = found.boxes[i];
      put((across(left) + across(right)) / 2, (down(top) + down(bottom)) / 2);
      put(across(right) - across(left), down(bottom) - down(top));
      if (!found.keypoints.empty()) put_keypoints(found.keypoints[i]);
    }
    text << '\n';
  }
  return text.str();
}

}  // namespace boxcar
