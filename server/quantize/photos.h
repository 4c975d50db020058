#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/evaluation/coco_dataset.h"
#include "engine/runtime/arena.h"
#include "server/pipeline/model.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

/// Runs photos one at a time, on this thread's team, and keeps none of them.
class PhotoRunner {
 public:
  PhotoRunner(const PipelineOptions& limits, int threads) : limits_(limits), threads_(threads) {}

  /// Fails as run() would on a file that is no photo for this model. Returns its bytes.
  std::string check(const ModelHandle& model, const std::string& file) const;
  /// At the threshold that mAP is measured at, or the nearest that the model allows.
  Reply run(const ModelHandle& model, const std::string& file, Profiler* profiler = nullptr);

  static constexpr int kViews = 3;
  /// The same on another view of the photo, which a thin border has moved and shrunk. The boxes
  /// are in the photo's own pixels.
  Detections run_view(const ModelHandle& model, const std::string& file, int view);

 private:
  Reply run(Task& task);

  PipelineOptions limits_;
  int threads_;
  Arena arena_;
};

struct Photos {
  std::vector<std::string> calibration;
  std::vector<std::string> held_out;
  /// For the first of those that are held out, in their order.
  std::vector<CocoDataset::Photo> annotations;
};

/// Draws both sets from `files`, the same way each time, and leaves out what is unreadable or
/// repeated. Annotated photos are the first to be held out. Fails if too few are left.
Photos choose_photos(const std::vector<std::string>& files, const PhotoRunner& runner,
                     const ModelHandle& model, const CocoDataset* annotations);

}  // namespace boxcar
