#include "server/cli/bench_report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/base/text.h"
#include "server/base/table.h"

namespace boxcar {
namespace {

double to_ms(Seconds time) { return time.count() * 1000; }

/// The cells ms, share, GMAC and GMAC/s, and then `rest`.
std::vector<std::string> cost_row(const OperatorCost& cost, const OperatorCost& total,
                                  const std::vector<std::string>& rest) {
  std::vector<std::string> row = {fixed(cost.ms, 2), fixed(100 * cost.ms / total.ms, 1) + "%",
                                  cost.gmac > 0 ? fixed(cost.gmac, 3) : "",
                                  cost.gmac > 0 ? fixed(cost.gmac_per_second(), 1) : ""};
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

std::string profile_text(const BenchReport& report) {
  OperatorCost total;
  std::map<std::string, OperatorCost> by_kernel;
  for (const OperatorProfile& profile : report.operators) {
    total.add(profile, report);
    by_kernel[profile.info.kernel].add(profile, report);
  }

  Table operators("rrrrllll");
  operators.add({"ms", "share", "GMAC", "GMAC/s", "operator", "kernel", "output", "layer"});
  for (const OperatorProfile& profile : report.operators) {
    OperatorCost cost;
    cost.add(profile, report);
    const OperatorInfo& info = profile.info;
    operators.add(cost_row(cost, total, {info.op, info.kernel, info.output, info.name}));
  }

  std::vector<std::pair<std::string, OperatorCost>> slowest(by_kernel.begin(), by_kernel.end());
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

double quantile_ms(const BenchReport& report, double share, Seconds Timings::*stage) {
  std::vector<double> times;
  times.reserve(report.samples.size());
  for (const Timings& sample : report.samples) times.push_back(to_ms(sample.*stage));
  std::sort(times.begin(), times.end());
  const double place = share * static_cast<double>(times.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(times[below], times[std::min(below + 1, times.size() - 1)],
                   place - std::floor(place));
}

void OperatorCost::add(const OperatorProfile& profile, const BenchReport& report) {
  const auto samples = static_cast<double>(report.samples.size());
  ms += profile.seconds * 1000 / samples;
  gmac += profile.multiply_adds / 1e9 / samples;
  gmac_done += profile.multiply_adds_done / 1e9 / samples;
  ++operators;
}

std::string to_text(const BenchReport& report) {
  const Model& model = *report.model;
  const auto ms = [](double value) { return fixed(value, 1) + " ms"; };
  Table table("lrl");
  table.add({"median", ms(quantile_ms(report, 0.5)),
             cat("least ", fixed(quantile_ms(report, 0), 1), ", 90th percentile ",
                 fixed(quantile_ms(report, 0.9), 1), ", most ", fixed(quantile_ms(report, 1), 1))});
  for (const TimedStage& stage : kTimedStages) {
    table.add({cat("  ", stage.name), ms(quantile_ms(report, 0.5, stage.time))});
  }
  table.add({"load", ms(to_ms(report.load))});
  table.add({"first image", ms(to_ms(report.first))});
  table.add({"peak memory", format_bytes(report.peak_memory)});
  return cat(report.operators.empty() ? "" : profile_text(report), model.name, ": ",
             model.info().architecture, " on ", model.device_names(), " (", report.instruction_set,
             ", ", to_string(model.device().precision), "); threads ", report.threads, ", images ",
             report.images, ", runs ", report.runs, ", detections ", report.detections, "\n",
             table.to_string());
}

}  // namespace boxcar
