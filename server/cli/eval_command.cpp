#include <cmath>

#include "server/base/table.h"
#include "server/cli/commands.h"
#include "server/cli/json_reports.h"
#include "server/cli/shared_flags.h"
#include "server/evaluation/evaluate.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Scores boxes as pycocotools does, by default at the low threshold that the model's framework
evaluates at. Categories are matched to the model's labels by name, or by id if it has no names.
Photos that the annotations list and the folder lacks are left out. Masks and keypoints are scored
too, if both the model and the annotations have them.

Examples:
  boxcar eval checkpoint.pth val/ --annotations val.json
  boxcar eval hf:facebook/detr-resnet-50 val2017/ --annotations instances.json)";

struct Options : EvaluateOptions {
  bool json = false;
};

std::string shown(double value) { return std::isnan(value) ? "-" : fixed(value, 3); }

std::string figures_of(const CocoMetrics& metrics) {
  Table figures("lr");
  for (const auto& figure : metrics.figures) figures.add({figure.description, shown(figure.value)});
  return figures.to_string();
}

std::string to_text(const Evaluation& evaluation) {
  const auto& [model, threshold, dataset, boxes, masks, keypoints] = evaluation;
  std::vector<std::string> head = {"category", "mAP"};
  if (masks) head.emplace_back("masks");
  if (keypoints) head.emplace_back("keypoints");
  Table categories("l" + std::string(head.size() - 1, 'r'));
  categories.add(head);
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    std::vector row = {printable(dataset.categories[i].name), shown(boxes.by_category[i])};
    if (masks) row.push_back(shown(masks->by_category[i]));
    if (keypoints) row.push_back(shown(keypoints->by_category[i]));
    categories.add(std::move(row));
  }
  return cat(categories.to_string(), "\n", model, ": images ", dataset.photos.size(),
             ", threshold ", threshold, "\n", figures_of(boxes),
             masks ? "\nmasks\n" + figures_of(*masks) : "",
             keypoints ? "\nkeypoints\n" + figures_of(*keypoints) : "");
}

Flag sigmas_flag(std::vector<double>& sigmas) {
  return {"--keypoint-sigmas", "S,S,...", "How far each of K keypoints may be off",
          "COCO's for 17, else 1/K", [&sigmas](const std::string& text) {
            for (const std::string_view item : split_all(text, ',')) {
              sigmas.push_back(parse_number(item, 1e-6, 10));
            }
          }};
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<Options>();
  return {.name = "eval",
          .summary = "Measure a model's COCO mAP on annotated photos",
          .details = cat(kModelHelp, kDetails),
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The model to score")),
                       required(text_flag("IMAGE_FOLDER", "", options->folder,
                                          "Where the annotations' file names lead from")),
                       required(text_flag("--annotations", "COCO.json", options->annotations,
                                          "The true objects, in COCO's format; required")),
                       option_flag(*find_request_option("threshold"), options->request),
                       sigmas_flag(options->keypoint_sigmas),
                       switch_flag("--json", options->json, "Print one JSON object")}},
                     model_flags(options->loading),
                     limit_flags(options->pipeline)},
          .run = [options] {
            const Evaluation evaluation = evaluate(*options);
            print(options->json ? to_json(evaluation) : to_text(evaluation));
            return 0;
          }};
}

}  // namespace boxcar
