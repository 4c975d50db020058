#include "server/inference/statistics.h"

#include "inference/inference.pb.h"

namespace boxcar {

void Statistics::count_reply(const Reply& reply) {
  const std::lock_guard lock(mutex_);
  Totals& totals = totals_[reply.model];
  totals.last_ms =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  if (reply.error) {
    ++totals.failures;
    totals.failing += reply.timings.total;
    return;
  }
  ++totals.successes;
  totals.rows += reply.rows;
  for (const auto stage : {&Timings::queue, &Timings::decode, &Timings::preprocess,
                           &Timings::inference, &Timings::postprocess, &Timings::total}) {
    totals.succeeding.*stage += reply.timings.*stage;
  }
}

void Statistics::count_batch(const std::string& model) {
  const std::lock_guard lock(mutex_);
  ++totals_[model].batches;
}

void Statistics::report(const Model& model, inference::ModelStatistics& report) const {
  const std::lock_guard lock(mutex_);
  const auto found = totals_.find(model.name);
  const Totals totals = found == totals_.end() ? Totals() : found->second;
  report.set_name(model.name);
  report.set_version(std::to_string(model.version));
  report.set_last_inference(totals.last_ms);
  report.set_inference_count(totals.rows);
  report.set_execution_count(totals.batches);

  const auto set = [](inference::StatisticDuration* duration, uint64_t count, Seconds time) {
    duration->set_count(count);
    duration->set_ns(std::chrono::duration_cast<std::chrono::nanoseconds>(time).count());
  };
  inference::InferStatistics& stages = *report.mutable_inference_stats();
  const Timings& times = totals.succeeding;
  set(stages.mutable_success(), totals.successes, times.total);
  set(stages.mutable_fail(), totals.failures, totals.failing);
  set(stages.mutable_queue(), totals.successes, times.queue);
  set(stages.mutable_compute_input(), totals.successes, times.decode + times.preprocess);
  set(stages.mutable_compute_infer(), totals.successes, times.inference);
  set(stages.mutable_compute_output(), totals.successes, times.postprocess);
  stages.mutable_cache_hit();
  stages.mutable_cache_miss();
}

}  // namespace boxcar
