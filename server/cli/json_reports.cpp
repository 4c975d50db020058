#include "server/cli/json_reports.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/masks/rle.h"
#include "server/base/json.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

template <class Number>
Json both_precisions(const QuantizeReport::Pair& pair) {
  return {{"f32", static_cast<Number>(pair.before)}, {"int8", static_cast<Number>(pair.after)}};
}

void add_metrics(const CocoMetrics& metrics, const CocoDataset& dataset, Json& json) {
  for (const auto& figure : metrics.figures) json[figure.key] = figure.value;
  Json& categories = json["categories"] = Json::array();
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    const CocoDataset::Category& category = dataset.categories[i];
    const CocoMetrics::Category& scores = metrics.categories[i];
    categories.push_back({{"id", std::visit([](const auto& id) { return Json(id); }, category.id)},
                          {"name", category.name},
                          {"map", metrics.by_category[i]},
                          {"map_50", scores.map_50},
                          {"map_75", scores.map_75},
                          {"objects", metrics.ranked[i].objects}});
  }
}

Json figures_at(const OperatingPoint& point) {
  return {{"precision", point.precision}, {"recall", point.recall}, {"f1", point.f1}};
}

/// Null where there are no objects.
Json best_json(const OperatingPoint& point) {
  if (std::isnan(point.f1)) return nullptr;
  Json json = {{"threshold", point.threshold}};
  json.update(figures_at(point));
  return json;
}

void add_thresholds(const Evaluation& evaluation, Json& json) {
  for (size_t i = 0; i < evaluation.dataset.categories.size(); ++i) {
    Json& category = json["categories"][i];
    category.update(figures_at(operating_point(evaluation.ranked(i), evaluation.best.threshold)));
    category["best_f1"] =
        best_json(best_operating_point(evaluation.ranked(i), evaluation.threshold));
    category["precision_curve"] = evaluation.boxes.categories[i].precisions;
  }
  json["best_f1"] = best_json(evaluation.best);
  Json names = Json::array();
  for (const size_t category : evaluation.confusion.categories) {
    names.push_back(evaluation.dataset.categories[category].name);
  }
  json["confusion_matrix"] = {{"categories", names}, {"counts", evaluation.confusion.counts}};
}

/// pycocotools cannot read an empty list of polygons, so that becomes an empty mask.
Json segmentation_of(const Polygons& polygons, Size size) {
  if (!polygons.empty()) return polygons;
  const std::array all = {static_cast<uint32_t>(int64_t{size.height} * size.width)};
  return from_run_lengths(size, all);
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
  const CocoDataset& dataset = evaluation.dataset;
  Json json = {{"model", evaluation.model},
               {"images", dataset.photos.size()},
               {"threshold", evaluation.threshold}};
  add_metrics(evaluation.boxes, dataset, json);
  add_thresholds(evaluation, json);
  if (evaluation.masks) add_metrics(*evaluation.masks, dataset, json["masks"]);
  if (evaluation.keypoints) add_metrics(*evaluation.keypoints, dataset, json["keypoints"]);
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

std::string coco_result_json(int64_t image_id, const std::string& file, size_t category_id,
                             const Reply& reply, size_t row) {
  const Detections& found = reply.detections;
  Json json = {{"image_id", image_id},
               {"file_name", file},
               {"category_id", category_id},
               {"bbox", to_coco_box(found.boxes[row])},
               {"score", found.scores[row]}};
  if (!found.rotated_boxes.empty()) json["rotated_box"] = found.rotated_boxes[row];
  if (!found.keypoints.empty()) {
    Json& numbers = json["keypoints"] = Json::array();
    for (const auto& keypoint : found.keypoints[row]) {
      for (const float number : keypoint) numbers.push_back(number);
    }
  }
  if (!found.masks.empty()) json["segmentation"] = found.masks[row];
  if (!found.polygons.empty()) {
    json["segmentation"] = segmentation_of(found.polygons[row], reply.size);
  }
  return json_text(json);
}

}  // namespace boxcar
