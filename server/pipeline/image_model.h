#pragma once

#include "preprocessing/decode/decode.h"
#include "preprocessing/recipe/recipe_maker.h"
#include "server/pipeline/model.h"
#include "server/tiling/tile_grid.h"

namespace boxcar {

/// A detector with its preprocessing.
class ImageModel final : public Model {
 public:
  /// One of `detectors` for each of `devices`. Fails on a wrong preprocessing or batching setting.
  ImageModel(std::string name, int64_t version, std::vector<DeviceHandle> devices,
             std::vector<std::unique_ptr<const Detector>> detectors);

  const DetectorInfo& info() const override { return detector().info(); }
  const ModelSignature& signature() const override { return signature_; }
  std::string summary() const override;

  JobSpec admit(Task& task, const PipelineOptions& limits,
                const Resources& resources) const override;
  MemoryNeeds plan(const Task& task, const PipelineOptions& limits,
                   const Resources& resources) const override;
  void set_up_gpus(const Task& task, int largest_batch) const override;
  void decode(Task& task) const override;
  void run(std::span<Task* const> tasks, const BatchContext& context) const override;

  /// Readies the worker that takes lone requests, in a fraction of a request's time: starts its
  /// team, faults in an arena for a usual photo, and gives the scheduler a first run time. On a GPU
  /// it readies every worker.
  std::optional<Error> warm_up(Scheduler& scheduler, const Resources& resources) const override;

  // admit() and decode() in parts, for a request that is run in several passes.

  /// Checks the options and the image's header, and sets the task's class filter.
  ImageHeader check_request(Task& task, const PipelineOptions& limits) const;
  /// Readies the task to run on pixels of this size. The job has no bytes for them.
  JobSpec admit_pixels(Task& task, Size size, const Resources& resources) const;
  /// Fails unless it is of the `size` that its header gave. It frees the request's bytes.
  Image decode_request(Request& request, Size size) const;

  /// The model's own, with a request's options in their place. Fails on a wrong one.
  Tiling tiling_for(const RequestOptions& options) const;

  const Detector& detector(int worker = 0) const { return *detectors_[device_of(worker)]; }
  Recipe recipe_for(Size image) const { return recipes_.make(image); }
  /// What running an image takes, apart from the image itself. It plans a new shape.
  JobSpec job_for(const Recipe& recipe, const Resources& resources,
                  const RequestOptions& options = {}) const;

 private:
  bool needs_plan(const Recipe& recipe, const Resources& resources) const;
  // The workspace in two parts: what is known without a plan, and what a plan adds.
  size_t unplanned_bytes(const Recipe& recipe, const Resources& resources,
                         const RequestOptions& options) const;
  size_t planned_bytes(const Recipe& recipe, const Resources& resources,
                       const RequestOptions& options) const;
  JobSpec unplanned_job(const Recipe& recipe, const Resources& resources,
                        const RequestOptions& options) const;

  std::vector<std::unique_ptr<const Detector>> detectors_;
  RecipeMaker recipes_;
  Tiling tiling_;
  ModelSignature signature_{.takes_images = true};
};

using ImageModelHandle = std::shared_ptr<const ImageModel>;

}  // namespace boxcar
