#pragma once

#include "engine/backends/host/numbers.h"
#include "engine/graph/ops/overlap_limits.h"
#include "engine/tensor/walk.h"

namespace boxcar::host {

/// SelectBoxes' inputs, as candidates. It runs wherever they are.
class ScoredBoxes {
 public:
  struct Scored {
    Box box;
    float score = 0;
    int32_t label = -1;  ///< Negative if it is no candidate.
    int32_t row = 0;
  };

  ScoredBoxes(const SelectBoxes& op, const std::vector<TensorView>& inputs)
      : scoring_(op.scoring),
        classes_(op.classes),
        format_(op.format),
        fractions_(op.fractions),
        sizes_(inputs[SelectBoxes::kSizes].as<int32_t>()),
        thresholds_{inputs[SelectBoxes::kThresholds].as<float>(),
                    inputs[SelectBoxes::kThresholds].dim(1)},
        boxes_(inputs[SelectBoxes::kBoxes], op.transposed),
        scores_(inputs[SelectBoxes::kScores], op.transposed),
        extra_(inputs[count_own_inputs(op) - 1], op.transposed) {}

  /// `index` is below SelectBoxes::candidates().
  BOXCAR_ANYWHERE Scored operator()(int image, int index) const {
    using Scoring = SelectBoxes::Scoring;
    const bool each_class = scoring_ == Scoring::kEachClass;
    const int row = each_class ? index / classes_ : index;
    if (scoring_ == Scoring::kObjectness && !(extra_(image, row, 0) > thresholds_.lowest(image)))
      return {};

    int32_t label = each_class ? index % classes_ : 0;
    float score = scores_(image, row, label);
    for (int other = 1; other < classes_ && !each_class; ++other) {
      const float rival = scores_(image, row, other);
      label = score < rival ? other : label;
      score = score < rival ? rival : score;
    }
    if (scoring_ == Scoring::kObjectness) score *= extra_(image, row, 0);
    if (scoring_ == Scoring::kLabelled) label = convert<int32_t>(extra_(image, row, 0));
    if (label < 0 || !(score > thresholds_(image, label))) return {};

    const Box box = corners_of({boxes_(image, row, 0), boxes_(image, row, 1), boxes_(image, row, 2),
                                boxes_(image, row, 3)},
                               format_, fractions_, static_cast<float>(sizes_[2 * image]),
                               static_cast<float>(sizes_[2 * image + 1]));
    return {box, score, std::isfinite(box.area() + score) ? label : -1, row};
  }

 private:
  class Table {
   public:
    Table(const TensorView& view, bool transposed) : data_(view.as<float>()) {
      const Shape strides = broadcast_strides(view, view.shape());
      list_ = strides[0];
      row_ = strides[transposed ? 2 : 1];
      column_ = strides[transposed ? 1 : 2];
    }

    BOXCAR_ANYWHERE float operator()(int image, int row, int column) const {
      return data_[image * list_ + row * row_ + column * column_];
    }

   private:
    const float* data_;
    int64_t list_;
    int64_t row_;
    int64_t column_;
  };

  SelectBoxes::Scoring scoring_;
  int classes_;
  BoxFormat format_;
  bool fractions_;
  const int32_t* sizes_;
  Thresholds thresholds_;
  Table boxes_;
  Table scores_;
  Table extra_;
};

}  // namespace boxcar::host
