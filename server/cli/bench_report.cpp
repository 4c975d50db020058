#include "server/cli/bench_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "server/cli/json_object.h"
#include "server/cli/table.h"

namespace boxcar {
namespace {

struct Stage {
  const char* name;
  Seconds Timings::*time;
};

constexpr std::array<Stage, 5> kStages = {{{"queue", &Timings::queue},
                                           {"decode", &Timings::decode},
                                           {"preprocess", &Timings::preprocess},
                                           {"inference", &Timings::inference},
                                           {"postprocess", &Timings::postprocess}}};

double to_ms(Seconds time) { return time.count() * 1000; }

/// Interpolates between the two nearest samples.
double quantile_ms(const BenchReport& report, double share,
                   Seconds Timings::*stage = &Timings::total) {
  std::vector<double> times;
  times.reserve(report.samples.size());
  for (const Timings& sample : report.samples) times.push_back(to_ms(sample.*stage));
  std::sort(times.begin(), times.end());
  const double place = share * static_cast<double>(times.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(times[below], times[std::min(below + 1, times.size() - 1)],
                   place - std::floor(place));
}

/// The mean for one image, of one operator or of several.
struct Cost {
  double ms = 0;
  double gmac = 0;
  double gmac_done = 0;
  int operators = 0;

  void add(const OperatorProfile& profile, const BenchReport& report) {
    const auto samples = static_cast<double>(report.samples.size());
    ms += profile.seconds * 1000 / samples;
    gmac += profile.multiply_adds / 1e9 / samples;
    gmac_done += profile.multiply_adds_done / 1e9 / samples;
    ++operators;
  }
  double gmac_per_second() const { return ms > 0 ? gmac / ms * 1000 : 0; }
};

/// The cells ms, share, GMAC and GMAC/s, and then `rest`.
std::vector<std::string> cost_row(const Cost& cost, const Cost& total,
                                  const std::vector<std::string>& rest) {
  std::vector<std::string> row = {fixed(cost.ms, 2), fixed(100 * cost.ms / total.ms, 1) + "%",
                                  cost.gmac > 0 ? fixed(cost.gmac, 3) : "",
                                  cost.gmac > 0 ? fixed(cost.gmac_per_second(), 1) : ""};
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

std::string profile_text(const BenchReport& report) {
  Cost total;
  std::map<std::string, Cost> by_kernel;
  for (const OperatorProfile& profile : report.operators) {
    total.add(profile, report);
    by_kernel[profile.info.kernel].add(profile, report);
  }

  Table operators("rrrrllll");
  operators.add({"ms", "share", "GMAC", "GMAC/s", "operator", "kernel", "output", "layer"});
  for (const OperatorProfile& profile : report.operators) {
    Cost cost;
    cost.add(profile, report);
    const OperatorInfo& info = profile.info;
    operators.add(cost_row(cost, total, {info.op, info.kernel, info.output, info.name}));
  }

  std::vector<std::pair<std::string, Cost>> slowest(by_kernel.begin(), by_kernel.end());
  std::stable_sort(slowest.begin(), slowest.end(),
                   [](const auto& a, const auto& b) { return a.second.ms > b.second.ms; });
  slowest.emplace_back("all", total);
  Table kernels("rrrrrl");
  kernels.add({"ms", "share", "GMAC", "GMAC/s", "operators", "kernel"});
  for (const auto& [kernel, cost] : slowest) {
    kernels.add(cost_row(cost, total, {std::to_string(cost.operators), kernel}));
  }
  return operators.to_string() + '\n' + kernels.to_string() + '\n';
}

}  // namespace

std::string to_text(const BenchReport& report) {
  const Model& model = *report.model;
  const auto ms = [](double value) { return fixed(value, 1) + " ms"; };
  Table table("lrl");
  table.add({"median", ms(quantile_ms(report, 0.5)),
             cat("least ", fixed(quantile_ms(report, 0), 1), ", 90th percentile ",
                 fixed(quantile_ms(report, 0.9), 1), ", most ", fixed(quantile_ms(report, 1), 1))});
  for (const Stage& stage : kStages) {
    table.add({cat("  ", stage.name), ms(quantile_ms(report, 0.5, stage.time))});
  }
  table.add({"load", ms(to_ms(report.load))});
  table.add({"first image", ms(to_ms(report.first))});
  table.add({"peak memory", format_bytes(report.peak_memory)});
  return cat(report.operators.empty() ? "" : profile_text(report), model.name, ": ",
             model.info().architecture, " on ", model.device_names(), " (", report.instruction_set,
             ", ", to_string(model.device->precision), "); threads ", report.threads, ", images ",
             report.images, ", runs ", report.runs, ", detections ", report.detections, "\n",
             table.to_string());
}

std::string to_json(const BenchReport& report) {
  JsonObject stages;
  for (const Stage& stage : kStages)
    stages.number(stage.name, quantile_ms(report, 0.5, stage.time));

  JsonObject json;
  json.text("model", report.model->name)
      .text("architecture", report.model->info().architecture)
      .text("device", report.model->device_names())
      .text("precision", to_string(report.model->device->precision))
      .text("instruction_set", report.instruction_set)
      .integer("threads", report.threads)
      .integer("images", report.images)
      .integer("runs", report.runs)
      .integer("detections", report.detections)
      .number("median_ms", quantile_ms(report, 0.5))
      .number("min_ms", quantile_ms(report, 0))
      .number("p90_ms", quantile_ms(report, 0.9))
      .number("max_ms", quantile_ms(report, 1))
      .object("stages_ms", stages)
      .number("load_ms", to_ms(report.load))
      .number("first_ms", to_ms(report.first))
      .integer("peak_memory_bytes", report.peak_memory);

  std::vector<JsonObject> operators;
  for (const OperatorProfile& profile : report.operators) {
    Cost cost;
    cost.add(profile, report);
    operators.emplace_back()
        .text("name", profile.info.name)
        .text("op", profile.info.op)
        .text("kernel", profile.info.kernel)
        .text("output", profile.info.output)
        .number("ms", cost.ms)
        .number("gmac", cost.gmac)
        .number("gmac_done", cost.gmac_done)
        .number("gmac_per_second", cost.gmac_per_second());
  }
  if (!operators.empty()) json.objects("operators", operators);
  return json.to_string() + '\n';
}

}  // namespace boxcar
