#include "server/cli/quantize_report.h"

#include <cmath>

#include "engine/base/text.h"
#include "server/base/table.h"

namespace boxcar {
namespace {

std::string percent(double share, int decimals = 1) { return fixed(100 * share, decimals) + "%"; }

std::string figures(const QuantizeReport& report) {
  const auto size = [](double bytes) { return format_bytes(static_cast<size_t>(bytes)); };
  const auto time = [](double milliseconds) { return fixed(milliseconds, 1) + " ms"; };
  const auto& [slow, fast] = report.milliseconds;
  Table table("lrrl");
  table.add({"", "float32", "int8", ""});
  table.add({"size", size(report.bytes.before), size(report.bytes.after),
             percent(report.bytes.after / report.bytes.before, 0)});
  table.add({"time", time(slow), time(fast),
             cat(fixed(slow / fast, 2), " times as fast (", report.hardware, ", threads ",
                 report.threads, ")")});
  if (report.map && !std::isnan(report.map->before)) {
    table.add({"mAP", fixed(100 * report.map->before, 1), fixed(100 * report.map->after, 1),
               cat("on ", report.annotated_photos, " annotated photos, all held out")});
  }
  return table.to_string();
}

}  // namespace

std::string to_text(const QuantizeReport& report) {
  const Agreement& agreement = report.agreement;
  Table notes("ll");
  notes.add({"photos", cat(report.calibration_photos, " for calibration, ", report.held_out_photos,
                           " held out")});
  notes.add({"agreement", cat(percent(agreement.matched), " of float32's boxes, at a mean IoU of ",
                              fixed(agreement.mean_iou, 3), "; scores differ by ",
                              fixed(agreement.score_gap, 3))});
  notes.add(
      {"mAP lost", cat("about ", fixed(std::max(report.drop, 0.0), 2),
                       " points, estimated without labels (--max-drop ", report.max_drop, ")")});
  notes.add({"clipped", percent(report.clipped, 4) + " of the held-out photos' activations"});
  notes.add({"in int8", cat(report.int8_layers, " layers, with ", percent(report.int8_work),
                            " of the multiplies")});
  if (report.float_layers.empty()) notes.add({"left in float", "none for accuracy's sake"});
  for (const Calibration::Layer& layer : report.float_layers) {
    notes.add({&layer == report.float_layers.data() ? "left in float" : "",
               cat(printable(layer.name), " (", percent(layer.work), ")")});
  }
  return cat(report.model, " is quantized in ", quote(report.output), "\n\n", figures(report), "\n",
             notes.to_string());
}

}  // namespace boxcar
