#include "server/cli/annotation_flags.h"
#include "server/cli/commands.h"
#include "server/cli/eval_report.h"
#include "server/cli/json_reports.h"
#include "server/cli/shared_flags.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Scores boxes as pycocotools does, by default at the low threshold that the model's framework
evaluates at, and finds the threshold with the best F1. Categories are matched to the model's labels
by name, or by id if it has no names. Masks and keypoints are scored too, if both the model and the
annotations have them.

Examples:
  boxcar eval best.pt data.yaml --plots plots/
  boxcar eval checkpoint.pth JPEGImages/ --annotations Annotations/
  boxcar eval hf:facebook/detr-resnet-50 val2017/ --annotations instances.json)";

struct Options : EvaluateOptions {
  std::string plots;
  bool json = false;
};

Flag sigmas_flag(std::vector<double>& sigmas) {
  return {"--keypoint-sigmas", "S,S,...", "How far each of K keypoints may be off",
          "COCO's for 17, else 1/K", [&sigmas](const std::string& text) {
            for (const std::string_view item : split_all(text, ',')) {
              sigmas.push_back(parse_number(item, 1e-6, 10));
            }
          }};
}

int run_eval(const Options& options) {
  check_annotation_flags({options.photos}, options.annotations);
  if (options.annotations.path.empty() && !DataYaml::is_named_as_one(options.photos)) {
    throw UsageError("--annotations is required with a folder of photos; or give a data.yaml");
  }
  if (!options.plots.empty()) prepare_plots(options.plots);
  const Evaluation evaluation = evaluate(options);
  print(options.json ? to_json(evaluation) : to_text(evaluation));
  if (!options.plots.empty()) write_plots(evaluation, options.plots);
  return 0;
}

}  // namespace

Command eval_command() {
  const auto options = std::make_shared<Options>();
  return {.name = "eval",
          .summary = "Measure a model's mAP on labelled photos, and find its best threshold",
          .details = cat(kModelHelp, kDetails),
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The model to score")),
                       required(text_flag("DATASET", "", options->photos,
                                          "An Ultralytics data.yaml, or a folder of photos")),
                       option_flag(*find_request_option("threshold"), options->request),
                       option_flag(*find_request_option("nms_threshold"), options->request),
                       sigmas_flag(options->keypoint_sigmas),
                       text_flag("--plots", "DIR", options->plots,
                                 "Draw the curves and the confusion matrix in this folder"),
                       switch_flag("--json", options->json, "Print one JSON object")}},
                     annotation_flags(options->annotations),
                     model_flags(options->loading),
                     limit_flags(options->pipeline)},
          .run = [options] { return run_eval(*options); }};
}

}  // namespace boxcar
