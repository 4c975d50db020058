#include "server/cli/annotation_flags.h"
#include "server/cli/commands.h"
#include "server/cli/json_reports.h"
#include "server/cli/quantize_report.h"
#include "server/cli/shared_flags.h"
#include "server/files/files.h"
#include "server/quantize/quantizer.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
Give it about 100 photos like those that the model will see; they need no labels. Two thirds
calibrate it. On the rest, its boxes are compared with float32's, and the most sensitive layers
stay in float until --max-drop is met. DIR is then a MODEL, which runs in int8 on any CPU.
With a data.yaml or --annotations, the report also has the true mAP before and after.

Examples:
  boxcar quantize checkpoint.pth photos/ --output small/
  boxcar quantize best.pt data.yaml --output small/
  boxcar quantize model.onnx train/ val/ --annotations val.json --max-drop 0.5 --output small/)";

struct Options : QuantizeOptions {
  bool json = false;
};

/// It always runs on the CPU, in both precisions.
FlagGroup source_flags(ModelOptions& options) {
  FlagGroup group = model_flags(options);
  std::erase_if(group.flags, [](const Flag& flag) {
    return flag.name == "--device" || flag.name == "--precision";
  });
  return group;
}

}  // namespace

Command quantize_command() {
  const auto options = std::make_shared<Options>();
  const Flag max_drop = {"--max-drop", "POINTS", "The most mAP, out of 100, that it may lose",
                         cat(options->max_drop),
                         [&drop = options->max_drop](const std::string& text) {
                           drop = parse_number(text, 0.01, 100);
                         }};
  return {
      .name = "quantize",
      .summary = "Make an int8 copy of a model, and guard its accuracy",
      .details = cat(kModelHelp, kDetails),
      .groups = {{"Options",
                  {required(text_flag("MODEL", "", options->model, "The model to quantize")),
                   required(list_flag("IMAGE", "", options->photos,
                                      "Photos, folders of them, or one data.yaml")),
                   required(text_flag("--output", "DIR", options->output,
                                      "A new or empty folder for the model; required")),
                   max_drop,
                   switch_flag("--force", options->force, "Replace a quantized model in DIR"),
                   switch_flag("--json", options->json, "Print the report as one JSON object")}},
                 annotation_flags(options->annotations),
                 source_flags(options->loading),
                 limit_flags(options->limits)},
      .run = [options] {
        check_annotation_flags(options->photos, options->annotations);
        const QuantizeReport report = quantize(*options);
        print(options->json ? to_json(report) : to_text(report));
        return 0;
      }};
}

}  // namespace boxcar
