#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/input/input_spec.h"
#include "engine/models/detail_spec.h"
#include "engine/models/detections.h"
#include "engine/models/settings/settings.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/profiler.h"
#include "engine/tensor/tensor.h"

namespace boxcar {

class Backend;
class CompiledModel;
class GraphDriver;
class Queue;
struct DetectorGraph;
struct OnnxModel;
struct Plan;

/// What is known about a detector apart from its graph.
struct DetectorInfo {
  /// Fails if it is below the floor.
  void check_threshold(float threshold) const;

  std::string architecture;  ///< Such as "fasterrcnn_resnet50_fpn".
  int64_t parameters = 0;
  InputSpec input;
  DetailSpec details;
  std::vector<std::string> labels;  ///< By label id; the id in digits where no name is known.
  float score_threshold = 0;
  int max_detections = 0;
  Settings settings;                  ///< Every setting in effect, with its source.
  std::vector<std::string> warnings;  ///< For the user: unused weights, a twin architecture.
  float score_floor = 0;              ///< The graph itself drops what scores less.
  /// The threshold at which its framework evaluates it, unless `score_threshold` is lower.
  float evaluation_threshold = 0.05F;
  int first_label_id = 0;  ///< 1 where 0 is a background that is never reported.
  /// Whether label 0 is known to be a class like any other, even if it is named "background".
  bool first_label_is_class = false;
  /// False for an imported graph, which may take only the sizes that its preprocessing gives.
  bool takes_any_size = true;
  /// Whether an image may have an NMS threshold of its own.
  bool takes_nms_threshold = false;
};

/// Images that share a padded size.
struct DetectorBatch {
  struct Image {
    Size size;  ///< Before padding, which is at the right and the bottom.
    float score_threshold = 0;
    std::vector<bool> wanted;            ///< By label id. Empty for all.
    std::optional<float> nms_threshold;  ///< In place of the model's.
  };

  Size padded;
  std::vector<Image> images;
  int threads = 1;
  bool with_masks = true;  ///< If not, the graph's steps for masks are left out.
};

/// What to write into an input of three channels.
struct InputImage {
  size_t index = 0;             ///< In the batch.
  bool fourth_channel = false;  ///< As a grey image, in place of the colours.
};

/// A detector, compiled for one backend. Immutable and thread-safe: workers share it, and each
/// brings its own arena.
class Detector {
 public:
  struct Options {
    bool strict = false;  ///< Refuse to assume any setting.
    int threads = 1;      ///< For packing the weights.
  };

  /// Recognises the architecture from float32 `weights`, which may still have the prefixes
  /// module., model. and _orig_mod., and builds and compiles it.
  Detector(NamedTensors weights, Settings settings, std::shared_ptr<const Backend> backend,
           const Options& options);
  Detector(DetectorGraph built, std::shared_ptr<const Backend> backend, int threads);
  ~Detector();

  const DetectorInfo& info() const { return info_; }

  /// Writes an image of the batch: every element of f32 [1, 3, H, W], in the backend's memory
  /// and the layout that the view states. It may be called for an image more than once.
  using FillImage = std::function<void(InputImage image, Queue& queue, const TensorView& input)>;
  /// One under which the stages after the proposals have work to do.
  static void fill_with_noise(InputImage image, Queue& queue, const TensorView& input);

  /// Each image's detections, best first, in pixels of its `size`. Their masks are yet to be made.
  std::vector<Detections> detect(const DetectorBatch& batch, const FillImage& fill, Arena& arena,
                                 Profiler* profiler = nullptr) const;

  /// The arena that a batch needs. Takes about a millisecond for a new shape, and fails if the
  /// model cannot take that size.
  size_t arena_bytes(int images, Size padded, int threads, bool with_masks = true) const;
  /// The host's copy of what the graph gives for one image's masks.
  size_t mask_source_bytes(Size padded, int threads) const;

  /// Does what a batch's first run would have to: on a GPU, choosing NVIDIA's kernels, which takes
  /// tens of milliseconds for a new shape. All workers share the result.
  void set_up(int images, Size padded, int threads, bool with_masks = true) const;

  /// What a run needs outside the arena, as far as the runs so far tell.
  size_t other_bytes() const;

  /// Grows `arena` for one image. On the host it writes all of it, so that no run waits for pages.
  void reserve(Size padded, int threads, Arena& arena) const;

  /// Each operator with the kernel chosen for it, in running order. On a device, that takes a run
  /// if a shape depends on data.
  std::vector<OperatorInfo> operators(Size padded, int threads) const;

 private:
  std::shared_ptr<const Plan> plan(int images, Size padded, int threads, bool with_masks) const;

  DetectorInfo info_;
  std::unique_ptr<const GraphDriver> driver_;
  std::unique_ptr<const CompiledModel> model_;
};

}  // namespace boxcar
