#pragma once

#include <atomic>

#include "engine/models/onnx/tensor_graph.h"
#include "server/pipeline/model.h"

namespace boxcar {

/// A graph that takes and gives plain tensors.
class TensorModel final : public Model {
 public:
  /// One of `graphs` for each of `devices`. Fails on a wrong batching setting.
  TensorModel(std::string name, int64_t version, std::vector<DeviceHandle> devices,
              std::vector<std::unique_ptr<const TensorGraph>> graphs);

  const DetectorInfo& info() const override { return graph().info(); }
  const ModelSignature& signature() const override { return signature_; }
  std::string summary() const override;

  JobSpec admit(Task& task, const PipelineOptions& limits,
                const Resources& resources) const override;
  MemoryNeeds plan(const Task& task, const PipelineOptions& limits,
                   const Resources& resources) const override;
  void set_up_gpus(const Task& task, int largest_batch) const override;
  void decode(Task& /*task*/) const override {}
  void run(std::span<Task* const> tasks, const BatchContext& context) const override;

  /// A graph may refuse made-up tensors, such as an index, and take real ones.
  std::optional<Error> warm_up(Scheduler& scheduler, const Resources& resources) const override;

 private:
  const TensorGraph& graph(int worker = 0) const { return *graphs_[device_of(worker)]; }
  JobSpec unplanned_job(const std::vector<Tensor>& inputs, const Resources& resources) const;
  MemoryNeeds planned_needs(const std::vector<Tensor>& inputs, const Resources& resources) const;
  void note_other_bytes(const std::vector<Tensor>& inputs, int threads) const;

  std::vector<std::unique_ptr<const TensorGraph>> graphs_;
  ModelSignature signature_;
  /// TensorGraph::Needs::other after the latest run, for admit() to read without a plan.
  mutable std::atomic<size_t> other_bytes_ = 0;
};

}  // namespace boxcar
