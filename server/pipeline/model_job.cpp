#include "server/pipeline/model_job.h"

#include <algorithm>

namespace boxcar {
namespace {

int priority_level(int64_t priority) {
  return priority <= 0 ? kUsualPriority
                       : static_cast<int>(std::min<int64_t>(priority, kLowestPriority));
}

}  // namespace

void ModelJob::submit(const std::shared_ptr<ModelJob>& job) {
  Request& request = job->task.request;
  job->recall_needs();
  job->spec.deadline = request.deadline;
  job->spec.priority = priority_level(request.options.priority);
  job->context_.scheduler->submit(job, std::exchange(request.cancelled, {}));
}

/// Completes `spec` if its shape has been planned before. If not, measure() will.
void ModelJob::recall_needs() {
  if (task.plan_name.empty()) return;
  planned_ = context_.known_needs.get({spec.model, task.plan_name},
                                      std::make_shared<JobContext::PlannedNeeds>);
  const std::lock_guard lock(planned_->mutex);
  spec.is_measured = planned_->needs.has_value();
  if (planned_->needs) spec.add(*planned_->needs);
}

MemoryNeeds ModelJob::measure() {
  const MemoryNeeds needs = task.model->plan(task, context_.limits, context_.resources);
  const std::lock_guard lock(planned_->mutex);
  planned_->needs = needs;
  return needs;
}

void ModelJob::prepare() {
  if (task.model->device().memory > 0) set_up_batches();
  load();
}

/// The last of a batch's jobs to be prepared counts them all. Each size is set up once, or plans
/// that nothing runs would push the others out of their cache.
void ModelJob::set_up_batches() {
  use_ = context_.shape_uses.get({spec.model, spec.shape}, std::make_shared<JobContext::ShapeUse>);
  const int largest = std::min(
      ++use_->jobs, spec.batching.max_batch_size.value_or(context_.limits.batching.max_batch_size));
  task.model->set_up_gpus(task, largest > use_->largest_set_up ? largest : 1);
  use_->largest_set_up = std::max<int>(use_->largest_set_up, largest);
}

Reply ModelJob::end() {
  if (use_) --use_->jobs;
  return std::exchange(task, {}).reply;
}

void Replier::send(Reply reply, std::optional<Error> error) noexcept {
  if (error) {
    reply = {std::move(reply.model), std::move(reply.id), reply.version, std::move(reply.call),
             std::move(error)};
  }
  Timings& times = reply.timings;
  times.total = steady_now() - arrival_;
  if (!reply.error) {
    times.queue =
        times.total - times.decode - times.preprocess - times.inference - times.postprocess;
  }
  if (observer_->on_reply) observer_->on_reply(reply);
  std::exchange(done_, nullptr)(std::move(reply));
}

}  // namespace boxcar
