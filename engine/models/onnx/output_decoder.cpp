#include "engine/models/onnx/output_decoder.h"

#include <algorithm>
#include <cmath>

#include "engine/backends/greedy_nms.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/host/numbers.h"

namespace boxcar {
namespace {

/// One image's part of an output, as a matrix of floats.
class Table {
 public:
  /// The output has `axes` of its own, after that of the batch if it has one.
  Table(const Tensor& output, size_t axes, int64_t image) : all_(output) {
    const Shape& shape = output.shape();
    const bool batched = shape.size() == axes + 1 && image < shape[0];
    if (!batched && (shape.size() != axes || image > 0)) {
      fail(Code::kInvalidArgument, "an output is ", to_string(output.type),
           ", which does not fit the model's output_form");
    }
    if (output.type.dtype != DType::kF32) {
      all_ = Tensor(f32(shape));
      host::run(Cast{}, {{output}, {all_}}, {});
    }
    rows = shape[shape.size() - axes];
    columns = axes > 1 ? shape.back() : 1;
    data_ = all_.as<float>() + image * rows * columns;
  }

  const float* operator[](int64_t row) const { return data_ + row * columns; }

  void expect(bool holds) const {
    require(holds, "an output has ", rows, " rows of ", columns,
            ", which does not fit the model's output_form and labels");
  }

  int64_t rows;
  int64_t columns;

 private:
  Tensor all_;
  const float* data_;
};

/// Collects what scores above a threshold. Boxes stay as the graph gave them.
struct Found {
  void add(const float* box, float score, int64_t label, int64_t step = 1) {
    if (!(score > threshold)) return;
    all.push_back(
        {{box[0], box[step], box[2 * step], box[3 * step]}, score, static_cast<int32_t>(label)});
  }

  float threshold;
  Candidates all;
};

std::vector<float> probabilities(const float* row, int64_t count, bool are_logits) {
  std::vector<float> scores(row, row + count);
  if (!are_logits) return scores;
  const float largest = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = std::exp(score - largest);
  for (float& score : scores) score /= total;
  return scores;
}

void read_lists(const Table& boxes, const Table& scores, const Table& labels, Found& found) {
  boxes.expect(boxes.columns == 4 && boxes.rows == scores.rows && boxes.rows == labels.rows);
  for (int64_t i = 0; i < boxes.rows; ++i) {
    found.add(boxes[i], *scores[i], host::convert<int32_t>(*labels[i]));
  }
}

void read_queries(const OutputDecoder& decoder, const Table& logits, const Table& boxes,
                  Found& found) {
  boxes.expect(boxes.columns == 4 && boxes.rows == logits.rows);
  logits.expect(logits.columns == decoder.classes + (decoder.form == Form::kDetr ? 1 : 0));
  for (int64_t i = 0; i < boxes.rows; ++i) {
    if (decoder.form == Form::kDetr) {
      const std::vector<float> scores =
          probabilities(logits[i], logits.columns, decoder.scores_are_logits);
      const auto best = std::max_element(scores.begin(), scores.end() - 1);
      found.add(boxes[i], *best, best - scores.begin());
      continue;
    }
    const Activation last = decoder.scores_are_logits ? Activation::kSigmoid : Activation::kNone;
    for (int64_t c = 0; c < logits.columns; ++c)
      found.add(boxes[i], activate(last, logits[i][c]), c);
  }
}

/// A column for each cell: a box, then a score for each class.
void read_grid(const Table& grid, int64_t classes, Found& found) {
  grid.expect(grid.rows >= 4 + classes);
  std::vector<float> best(grid[4], grid[5]);
  for (int64_t c = 1; c < classes; ++c) {
    std::transform(best.begin(), best.end(), grid[4 + c], best.begin(),
                   [](float a, float b) { return std::max(a, b); });
  }
  for (int64_t cell = 0; cell < grid.columns; ++cell) {
    if (!(best[cell] > found.threshold)) continue;
    int64_t label = 0;
    while (grid[4 + label][cell] != best[cell]) ++label;
    found.add(grid[0] + cell, best[cell], label, grid.columns);
  }
}

/// A row for each anchor: a box, its objectness, then a score for each class.
void read_anchors(const Table& anchors, int64_t classes, Found& found) {
  anchors.expect(anchors.columns >= 5 + classes);
  for (int64_t i = 0; i < anchors.rows; ++i) {
    const float* row = anchors[i];
    if (!(row[4] > found.threshold)) continue;
    const float* best = std::max_element(row + 5, row + 5 + classes);
    found.add(row, *best * row[4], best - (row + 5));
  }
}

void read_rows(const Table& rows, Found& found) {
  rows.expect(rows.columns >= 6);
  for (int64_t i = 0; i < rows.rows; ++i) {
    found.add(rows[i], rows[i][4], host::convert<int32_t>(rows[i][5]));
  }
}

/// Each class, with all that the network saw as its box.
void read_classes(const OutputDecoder& decoder, const Table& logits, Found& found) {
  logits.expect(logits.rows == decoder.classes);
  constexpr std::array<float, 4> kWhole = {0, 0, 1, 1};
  int64_t label = 0;
  for (const float score : probabilities(logits[0], logits.rows, decoder.scores_are_logits)) {
    found.add(kWhole.data(), score, label++);
  }
}

Box corners(const OutputDecoder& decoder, const Box& given, Size size) {
  using enum OutputDecoder::BoxFormat;
  const auto [a, b, c, d] = given;
  const Box box = decoder.box_format == kYxyx     ? Box{b, a, d, c}
                  : decoder.box_format == kXywh   ? Box{a, b, a + c, b + d}
                  : decoder.box_format == kCxcywh ? Box{a - c / 2, b - d / 2, a + c / 2, b + d / 2}
                                                  : given;
  if (!decoder.normalized_boxes) return box;
  const auto width = static_cast<float>(size.width);
  const auto height = static_cast<float>(size.height);
  return {box.x1 * width, box.y1 * height, box.x2 * width, box.y2 * height};
}

}  // namespace

std::vector<Detection> OutputDecoder::decode(const std::vector<Tensor>& outputs, int64_t image,
                                             const DetectorBatch::Image& request) const {
  Found found{request.score_threshold};
  const Table first(outputs[0], form == Form::kClassifier ? 1 : 2, image);
  switch (form) {
    case Form::kBoxes:
      read_lists(first, {outputs[1], 1, image}, {outputs[2], 1, image}, found);
      break;
    case Form::kDetr:
    case Form::kRtDetr:
      read_queries(*this, first, {outputs[1], 2, image}, found);
      break;
    case Form::kYolo:
      read_grid(first, classes, found);
      break;
    case Form::kYoloV5:
      read_anchors(first, classes, found);
      break;
    case Form::kYoloEndToEnd:
      read_rows(first, found);
      break;
    case Form::kClassifier:
      read_classes(*this, first, found);
      break;
  }

  Candidates& all = found.all;
  for (Candidate& candidate : all) candidate.box = corners(*this, candidate.box, request.size);
  // Exports that pad their lists do so with a label of -1.
  std::erase_if(all, [](const Candidate& c) {
    return c.group < 0 || !std::isfinite(c.box.area() + c.score);
  });
  sort_by_score(all);
  if (nms_threshold) all = greedy_nms(all, *nms_threshold, most, Within::kGroup);
  all.resize(std::min(all.size(), most));
  if (agnostic_nms_threshold) all = greedy_nms(all, *agnostic_nms_threshold, most, Within::kAll);

  std::vector<Detection> detections;
  detections.reserve(all.size());
  for (const auto& [box, score, label] : all) {
    detections.push_back({{box.x1, box.y1, box.x2, box.y2}, score, label});
  }
  return detections;
}

}  // namespace boxcar
