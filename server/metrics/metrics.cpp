#include "server/metrics/metrics.h"

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "server/pipeline/machine.h"
#include "server/pipeline/request_log.h"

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

/// The devices keep these totals, so they go around the registry.
void add_gpus(const std::vector<DeviceHandle>& devices,
              std::vector<prometheus::MetricFamily>& families) {
  std::map<std::string, GpuUsage> gpus;
  for (const DeviceHandle& device : devices) {
    if (const auto usage = device->usage()) gpus[device->name] = *usage;
  }
  if (gpus.empty()) return;
  const auto add = [&](const char* name, const char* help, prometheus::MetricType type,
                       auto field) {
    families.push_back({name, help, type});
    for (const auto& [device, usage] : gpus) {
      const auto value = static_cast<double>(usage.*field);
      families.back().metric.push_back(
          {.label = {{"device", device}}, .counter = {value}, .gauge = {value}});
    }
  };
  using enum prometheus::MetricType;
  add("boxcar_gpu_memory_size_bytes", "The GPU's memory.", Gauge, &GpuUsage::total_bytes);
  add("boxcar_gpu_memory_used_bytes", "GPU memory in use, by all processes.", Gauge,
      &GpuUsage::used_bytes);
  add("boxcar_gpu_memory_allocated_bytes", "GPU memory held for weights and workers.", Gauge,
      &GpuUsage::own_bytes);
  add("boxcar_gpu_busy_seconds_total", "Time with at least one batch on the GPU.", Counter,
      &GpuUsage::busy_seconds);
  add("boxcar_gpu_graph_launches_total", "Runs that were replayed from a CUDA graph.", Counter,
      &GpuUsage::graph_launches);
  add("boxcar_gpu_slow_plans_total",
      "Layers for which cuDNN or cuBLASLt had no fused tensor-core kernel.", Counter,
      &GpuUsage::slow_plans);
}

/// The cameras keep theirs too.
void add_cameras(const std::vector<CameraCounts>& cameras,
                 std::vector<prometheus::MetricFamily>& families) {
  if (cameras.empty()) return;
  const auto add_series = [&](auto field, const char* status) {
    for (const CameraCounts& camera : cameras) {
      prometheus::ClientMetric& series = families.back().metric.emplace_back();
      series.label.push_back({"camera", camera.name});
      if (status != nullptr) series.label.push_back({"status", status});
      series.counter.value = series.gauge.value = static_cast<double>(camera.*field);
    }
  };
  const auto add = [&](const char* name, const char* help, prometheus::MetricType type, auto field,
                       const char* status = nullptr) {
    families.push_back({name, help, type});
    add_series(field, status);
  };
  using enum prometheus::MetricType;
  add("boxcar_camera_up", "1 while the camera's frames are coming.", Gauge,
      &CameraCounts::connected);
  add("boxcar_camera_frames_total", "Frames that were decoded, by what became of them.", Counter,
      &CameraCounts::answered, "ok");
  add_series(&CameraCounts::skipped, "skipped");
  add_series(&CameraCounts::failed, "failed");
  add("boxcar_camera_outages_total", "Times that it dropped, stalled or could not be opened.",
      Counter, &CameraCounts::outages);
  add("boxcar_camera_delay_seconds", "From the last answered frame's decoding to its result.",
      Gauge, &CameraCounts::delay_seconds);
  add("boxcar_camera_watchers", "Clients that are watching.", Gauge, &CameraCounts::watchers);
  add("boxcar_camera_results_lost_total", "Results that a watcher was too slow for.", Counter,
      &CameraCounts::lost_results);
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
    requests_of(reply.model, status_label(reply.error)).Increment();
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

  std::mutex mutex;  ///< For these three, and for removing series.
  std::vector<DeviceHandle> devices;
  std::map<std::string, Gauge*> infos;
  std::function<std::vector<CameraCounts>()> cameras;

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
  prometheus::Family<Gauge>& model_version =
      gauges("boxcar_model_version", "The version of each model that is loaded.");
  prometheus::Family<Counter>& loads =
      counters("boxcar_model_loads_total", "Attempts to load a version from the repository.");
  prometheus::Family<Gauge>& tls_expiry = gauges("boxcar_tls_certificate_expiry_timestamp_seconds",
                                                 "When the certificate in use expires.");
  Counter& dropped_lines =
      counters("boxcar_log_lines_dropped_total", "Lines that the log's reader was too slow for.")
          .Add({});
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

void Metrics::remove_model(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  const auto info = state_->infos.extract(name);
  if (!info) return;
  state_->model_info.Remove(info.mapped());
  state_->model_version.Remove(&state_->model_version.Add({{"model", name}}));
}

void Metrics::add_model(const Model& model) {
  const std::lock_guard lock(state_->mutex);
  state_->devices = model.devices;
  Gauge& info = state_->model_info.Add({{"model", model.name},
                                        {"architecture", model.info().architecture},
                                        {"device", model.device_names()},
                                        {"precision", to_string(model.device().precision)}});
  info.Set(1);
  Gauge* const old = std::exchange(state_->infos[model.name], &info);
  if (old != nullptr && old != &info) state_->model_info.Remove(old);
  state_->model_version.Add({{"model", model.name}}).Set(static_cast<double>(model.version));
  state_->requests_of(model.name, "ok");
  for (int code = 0; code <= static_cast<int>(Code::kInternal); ++code) {
    state_->requests_of(model.name, status_label(static_cast<Code>(code)));
  }
  state_->detections_of(model.name);
  state_->duration_of(model.name);
  state_->batch_size_of(model.name);
  for (const auto& stage : kStages) state_->stage_of(model.name, stage.first);
}

void Metrics::follow_cameras(std::function<std::vector<CameraCounts>()> counts) {
  const std::lock_guard lock(state_->mutex);
  state_->cameras = std::move(counts);
}

void Metrics::count_reply(const Reply& reply) { state_->record(reply); }

void Metrics::count_batch(const std::string& model, int size) {
  state_->batch_size_of(model).Observe(size);
}

void Metrics::count_load(const std::string& model, bool succeeded) {
  state_->loads.Add({{"model", model}, {"status", "ok"}}).Increment(succeeded ? 1 : 0);
  state_->loads.Add({{"model", model}, {"status", "failed"}}).Increment(succeeded ? 0 : 1);
}

std::string Metrics::scrape(const SchedulerGauges& scheduler, std::optional<double> tls_expiry) {
  const std::lock_guard lock(state_->mutex);
  if (tls_expiry) state_->tls_expiry.Add({}).Set(*tls_expiry);
  state_->dropped_lines.Increment(static_cast<double>(dropped_log_lines()) -
                                  state_->dropped_lines.Value());
  state_->queue_depth.Set(scheduler.queued);
  state_->running.Set(scheduler.running);
  state_->memory_reserved.Set(static_cast<double>(scheduler.memory_reserved));
  state_->memory_budget.Set(static_cast<double>(scheduler.memory_budget));
  state_->resident.Set(static_cast<double>(resident_bytes()));
  std::vector<prometheus::MetricFamily> families = state_->registry.Collect();
  add_gpus(state_->devices, families);
  if (state_->cameras) add_cameras(state_->cameras(), families);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace boxcar
