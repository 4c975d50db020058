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
Photos that the annotations list and the folder lacks are left out.

Examples:
  boxcar eval checkpoint.pth val/ --annotations val.json
  boxcar eval hf:facebook/detr-resnet-50 val2017/ --annotations instances.json)";

struct Options : EvaluateOptions {
  bool json = false;
};

std::string to_text(const Evaluation& evaluation) {
  const auto& [model, threshold, dataset, metrics] = evaluation;
  const auto shown = [](double value) { return std::isnan(value) ? "-" : fixed(value, 3); };
  Table figures("lr");
  for (const auto& figure : metrics.figures) figures.add({figure.description, shown(figure.value)});
  Table categories("lr");
  categories.add({"category", "mAP"});
  for (size_t i = 0; i < dataset.categories.size(); ++i) {
    categories.add({printable(dataset.categories[i].name), shown(metrics.by_category[i])});
  }
  return cat(categories.to_string(), "\n", model, ": images ", dataset.photos.size(),
             ", threshold ", threshold, "\n", figures.to_string());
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
                                          "The true boxes, in COCO's format; required")),
                       option_flag(*find_request_option("threshold"), options->request),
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
