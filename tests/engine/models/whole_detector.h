#pragma once

#include "engine/backends/backend.h"
#include "engine/models/detector.h"
#include "tests/engine/models/tiny_models.h"
#include "tests/support/tensors.h"

namespace boxcar {

inline constexpr Size kPadded = {64, 96};

struct Picture {
  Tensor pixels;
  DetectorBatch::Image image;
};

inline Detector load(const std::string& family, const std::shared_ptr<const Backend>& backend) {
  Settings settings;
  const auto give = [&](const char* key, double value) {
    settings.set(key, Datum::number(value), Source::kGiven);
  };
  if (family == "detr") {
    give("encoder_attention_heads", 2);
    give("decoder_attention_heads", 4);
    return {TinyModels::detr(), settings, backend, {}};
  }
  give("rpn_post_nms_top_n_test", 40);
  give("rpn_nms_thresh", 0.1);  // So that counts fall short of the capacity.
  if (family == "faster_rcnn") return {TinyModels::faster_rcnn(), settings, backend, {}};
  settings.set("fpn_fuse_type", Datum::string("avg"), Source::kGiven);
  return {TinyModels::detectron2(), settings, backend, {}};
}

/// A row for each detection, with its score in hundredths.
inline std::vector<Tensor> detect(const Detector& detector, const std::vector<Picture>& pictures,
                                  Arena& arena, int threads = 1) {
  DetectorBatch batch{kPadded, {}, threads};
  for (const Picture& picture : pictures) batch.images.push_back(picture.image);
  const auto fill = [&](InputImage which, Queue& queue, const TensorView& input) {
    const size_t index = which.index;
    queue.upload(input,
                 [&](const TensorView& host) { copy_elements(pictures[index].pixels, host); });
  };
  std::vector<Tensor> tables;
  for (const Detections& found : detector.detect(batch, fill, arena)) {
    std::vector<float> rows;
    for (size_t i = 0; i < found.size(); ++i) {
      rows.insert(rows.end(), found.boxes[i].begin(), found.boxes[i].end());
      rows.insert(rows.end(), {100 * found.scores[i], static_cast<float>(found.label_ids[i])});
    }
    tables.push_back(floats({std::ssize(found), 6}, rows));
  }
  return tables;
}

class WholeDetector : public testing::TestWithParam<std::string> {
 protected:
  Picture picture(Size size, float threshold) {
    return {random_.uniform({1, 3, kPadded.height, kPadded.width}, -2, 2), {size, threshold}};
  }

 private:
  Random random_;
};

}  // namespace boxcar
