#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "engine/base/lru_cache.h"
#include "engine/batching/scheduler.h"
#include "server/pipeline/model.h"

namespace boxcar {

/// What a pipeline's jobs share. Thread-safe.
struct JobContext {
  /// The jobs of one model and shape on a GPU.
  struct ShapeUse {
    std::atomic<int> jobs = 0;  ///< From their preparation to their end.
    std::atomic<int> largest_set_up = 0;
  };
  /// What Model::plan() said, once it has.
  struct PlannedNeeds {
    std::mutex mutex;
    std::optional<MemoryNeeds> needs;
  };
  static constexpr size_t kMostShapeUses = 256;
  static constexpr size_t kMostKnownNeeds = 1024;

  const PipelineOptions& limits;
  const Resources& resources;
  Scheduler* scheduler = nullptr;
  LruCache<std::pair<std::string, uint64_t>, std::shared_ptr<ShapeUse>> shape_uses{kMostShapeUses};
  /// By the model's key and the plan's name.
  LruCache<std::pair<std::string, std::string>, std::shared_ptr<PlannedNeeds>> known_needs{
      kMostKnownNeeds};
};

/// One run of a model on one task, as the scheduler sees it.
class ModelJob : public Job {
 public:
  explicit ModelJob(JobContext& context) : context_(context) {}

  /// Queues a job whose model has admitted its task. Fails if the scheduler refuses it.
  static void submit(const std::shared_ptr<ModelJob>& job);

  MemoryNeeds measure() override;
  void prepare() final;

  Task task;

 protected:
  /// Gives the task its pixels or tensors.
  virtual void load() = 0;
  /// Frees the task, whose memory the budget already counts as free, and returns its reply.
  Reply end();

  JobContext& context_;

 private:
  void recall_needs();
  void set_up_batches();

  std::shared_ptr<JobContext::PlannedNeeds> planned_;
  std::shared_ptr<JobContext::ShapeUse> use_;
};

/// Answers one request, once. Its clock starts when it is made.
class Replier {
 public:
  Replier(std::function<void(Reply)> done, const PipelineObserver& observer)
      : done_(std::move(done)), observer_(&observer) {}

  void send(Reply reply, std::optional<Error> error) noexcept;

 private:
  TimePoint arrival_ = steady_now();
  std::function<void(Reply)> done_;
  const PipelineObserver* observer_;
};

}  // namespace boxcar
