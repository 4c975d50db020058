#include "server/cli/json_reports.h"

#include <nlohmann/json.hpp>

#include "server/base/json.h"

namespace boxcar {
namespace {

template <class Number>
Json both_precisions(const QuantizeReport::Pair& pair) {
  return {{"f32", static_cast<Number>(pair.before)}, {"int8", static_cast<Number>(pair.after)}};
}

}  // namespace

std::string to_json(const BenchReport& report) {
  Json stages;
  for (const auto& [name, time] : kTimedStages) stages[name] = quantile_ms(report, 0.5, time);
  const Model& model = *report.model;
  Json json = {{"model", model.name},
               {"architecture", model.info().architecture},
               {"device", model.device_names()},
               {"precision", to_string(model.device().precision)},
               {"instruction_set", report.instruction_set},
               {"threads", report.threads},
               {"images", report.images},
               {"runs", report.runs},
               {"detections", report.detections},
               {"median_ms", quantile_ms(report, 0.5)},
               {"min_ms", quantile_ms(report, 0)},
               {"p90_ms", quantile_ms(report, 0.9)},
               {"max_ms", quantile_ms(report, 1)},
               {"stages_ms", stages},
               {"load_ms", in_milliseconds(report.load)},
               {"first_ms", in_milliseconds(report.first)},
               {"peak_memory_bytes", report.peak_memory}};
  for (const OperatorProfile& profile : report.operators) {
    OperatorCost cost;
    cost.add(profile, report);
    json["operators"].push_back({{"name", profile.info.name},
                                 {"op", profile.info.op},
                                 {"kernel", profile.info.kernel},
                                 {"output", profile.info.output},
                                 {"ms", cost.ms},
                                 {"gmac", cost.gmac},
                                 {"gmac_done", cost.gmac_done},
                                 {"gmac_per_second", cost.gmac_per_second()}});
  }
  return json_text(json) + '\n';
}

std::string to_json(const Evaluation& evaluation) {
  const auto& [model, threshold, dataset, metrics] = evaluation;
  Json json = {{"model", model}, {"images", dataset.photos.size()}, {"threshold", threshold}};
  for (const auto& figure : metrics.figures) json[figure.key] = figure.value;
  Json& categories = json["categories"] = Json::array();
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    const CocoDataset::Category& category = dataset.categories[i];
    categories.push_back({{"id", std::visit([](const auto& id) { return Json(id); }, category.id)},
                          {"name", category.name},
                          {"map", metrics.by_category[i]}});
  }
  return json_text(json) + '\n';
}

std::string to_json(const QuantizeReport& report) {
  Json layers = Json::array();
  for (const Calibration::Layer& layer : report.float_layers) {
    layers.push_back({{"name", layer.name}, {"work", layer.work}});
  }
  Json json = {{"model", report.model},
               {"output", report.output},
               {"hardware", report.hardware},
               {"threads", report.threads},
               {"photos",
                {{"calibration", report.calibration_photos},
                 {"held_out", report.held_out_photos},
                 {"annotated", report.annotated_photos}}},
               {"bytes", both_precisions<int64_t>(report.bytes)},
               {"milliseconds", both_precisions<float>(report.milliseconds)},
               {"agreement",
                {{"matched", report.agreement.matched},
                 {"mean_iou", report.agreement.mean_iou},
                 {"score_gap", report.agreement.score_gap}}},
               {"estimated_drop", report.drop},
               {"max_drop", report.max_drop},
               {"clipped", report.clipped},
               {"int8_layers", report.int8_layers},
               {"int8_work", report.int8_work},
               {"float_layers", layers}};
  if (report.map) json["map"] = both_precisions<float>(*report.map);
  return json_text(json) + '\n';
}

std::string coco_result_json(int64_t image_id, const std::string& file,
                             const CocoDetection& found) {
  return json_text({{"image_id", image_id},
                    {"file_name", file},
                    {"category_id", found.category},
                    {"bbox", found.box},
                    {"score", found.score}});
}

}  // namespace boxcar
