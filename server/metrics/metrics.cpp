#include "server/metrics/metrics.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <mutex>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace boxcar {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

constexpr std::array<std::pair<const char*, Seconds Timings::*>, 5> kStages = {{
    {"queue", &Timings::queue},
    {"decode", &Timings::decode},
    {"preprocess", &Timings::preprocess},
    {"inference", &Timings::inference},
    {"postprocess", &Timings::postprocess},
}};

const char* status_label(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
      return "invalid_argument";
    case Code::kNotFound:
      return "not_found";
    case Code::kTooLarge:
      return "too_large";
    case Code::kResourceExhausted:
      return "resource_exhausted";
    case Code::kDeadlineExceeded:
      return "deadline_exceeded";
    case Code::kCancelled:
      return "cancelled";
    case Code::kUnavailable:
      return "unavailable";
    case Code::kUnsupported:
      return "unsupported";
    case Code::kInternal:
      break;
  }
  return "internal";
}

double resident_bytes() {
  double mapped_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// The device keeps these totals, so they go around the registry.
void add_gpu(const std::string& device, const GpuUsage& usage,
             std::vector<prometheus::MetricFamily>& families) {
  const auto add = [&](const char* name, const char* help, prometheus::MetricType type,
                       double value) {
    families.push_back({name,
                        help,
                        type,
                        {{.label = {{"device", device}}, .counter = {value}, .gauge = {value}}}});
  };
  using enum prometheus::MetricType;
  add("boxcar_gpu_memory_size_bytes", "The GPU's memory.", Gauge, usage.total_bytes);
  add("boxcar_gpu_memory_used_bytes", "GPU memory in use, by all processes.", Gauge,
      usage.used_bytes);
  add("boxcar_gpu_memory_allocated_bytes", "GPU memory held for weights and workers.", Gauge,
      usage.own_bytes);
  add("boxcar_gpu_busy_seconds_total", "Time with at least one batch on the GPU.", Counter,
      usage.busy_seconds);
  add("boxcar_gpu_graph_launches_total", "Runs that were replayed from a CUDA graph.", Counter,
      usage.graph_launches);
}

}  // namespace

struct Metrics::State {
  prometheus::Family<Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  prometheus::Family<Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  prometheus::Family<Histogram>& histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  // Add() finds the series if it exists.
  Counter& requests_of(const std::string& model, const char* status) {
    return requests.Add({{"model", model}, {"status", status}});
  }
  Counter& detections_of(const std::string& model) { return detections.Add({{"model", model}}); }
  Histogram& duration_of(const std::string& model) {
    return duration.Add({{"model", model}}, second_buckets);
  }
  Histogram& stage_of(const std::string& model, const char* stage) {
    return stage_duration.Add({{"model", model}, {"stage", stage}}, second_buckets);
  }
  Histogram& batch_size_of(const std::string& model) {
    return batch_size.Add({{"model", model}}, size_buckets);
  }

  void record(const Reply& reply) {
    requests_of(reply.model, reply.error ? status_label(reply.error->code()) : "ok").Increment();
    // Refusals take microseconds, and would make an overloaded server look fast.
    if (reply.error) return;
    detections_of(reply.model).Increment(static_cast<double>(reply.detections.size()));
    duration_of(reply.model).Observe(reply.timings.total.count());
    for (const auto& [stage, time] : kStages) {
      stage_of(reply.model, stage).Observe((reply.timings.*time).count());
    }
  }

  const Histogram::BucketBoundaries second_buckets = {
      0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.35,
      0.5,   0.75,   1,     1.5,  2.5,   3.5,  5,     10,  20,   60};
  const Histogram::BucketBoundaries size_buckets = {1, 2, 3, 4, 6, 8, 12, 16, 32, 64};

  std::mutex mutex;
  std::shared_ptr<const Device> device;  ///< Under the mutex.

  prometheus::Registry registry;
  prometheus::Family<Counter>& requests =
      counters("boxcar_requests_total", "Requests, by how they ended.");
  prometheus::Family<Counter>& detections = counters("boxcar_detections_total", "Boxes returned.");
  prometheus::Family<Histogram>& duration = histograms(
      "boxcar_request_duration_seconds", "From a successful request's arrival to its answer.");
  prometheus::Family<Histogram>& stage_duration = histograms(
      "boxcar_stage_duration_seconds", "Time that successful requests spent in a stage.");
  prometheus::Family<Histogram>& batch_size =
      histograms("boxcar_batch_size", "Images in each batch that ran.");
  prometheus::Family<Gauge>& model_info =
      gauges("boxcar_model_info", "1 for each model that is loaded.");
  prometheus::Family<Gauge>& build_info =
      gauges("boxcar_build_info", "1, labelled with the version.");
  Gauge& queue_depth =
      gauges("boxcar_queue_depth", "Requests that are accepted and not yet running.").Add({});
  Gauge& running = gauges("boxcar_requests_running", "Requests in running batches.").Add({});
  Gauge& memory_reserved =
      gauges("boxcar_memory_reserved_bytes", "Memory held for requests and workers.").Add({});
  Gauge& memory_budget =
      gauges("boxcar_memory_budget_bytes", "The most memory that may be reserved.").Add({});
  Gauge& resident =
      gauges("boxcar_process_resident_memory_bytes", "The process's resident memory.").Add({});
};

Metrics::Metrics(const std::string& version) : state_(std::make_unique<State>()) {
  state_->build_info.Add({{"version", version}}).Set(1);
}

Metrics::~Metrics() = default;

void Metrics::add_model(const Model& model) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->device = model.device;
  }
  state_->model_info
      .Add({{"model", model.name},
            {"architecture", model.info().architecture},
            {"device", model.device->name},
            {"precision", to_string(model.device->precision)}})
      .Set(1);
  state_->requests_of(model.name, "ok");
  for (int code = 0; code <= static_cast<int>(Code::kInternal); ++code) {
    state_->requests_of(model.name, status_label(static_cast<Code>(code)));
  }
  state_->detections_of(model.name);
  state_->duration_of(model.name);
  state_->batch_size_of(model.name);
  for (const auto& stage : kStages) state_->stage_of(model.name, stage.first);
}

PipelineObserver Metrics::observer() {
  return {.on_reply = [this](const Reply& reply) { state_->record(reply); },
          .on_batch = [this](const std::string& model,
                             int size) { state_->batch_size_of(model).Observe(size); }};
}

void Metrics::count_refusal(const std::string& model, Code code) {
  state_->requests_of(model, status_label(code)).Increment();
}

std::string Metrics::scrape(const SchedulerGauges& scheduler) {
  state_->queue_depth.Set(scheduler.queued);
  state_->running.Set(scheduler.running);
  state_->memory_reserved.Set(static_cast<double>(scheduler.memory_reserved));
  state_->memory_budget.Set(static_cast<double>(scheduler.memory_budget));
  state_->resident.Set(resident_bytes());
  std::vector<prometheus::MetricFamily> families = state_->registry.Collect();
  const auto device = [&] {
    const std::lock_guard lock(state_->mutex);
    return state_->device;
  }();
  if (const auto usage = device ? device->usage() : std::nullopt)
    add_gpu(device->name, *usage, families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace boxcar
