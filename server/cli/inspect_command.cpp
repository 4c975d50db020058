#include <algorithm>
#include <map>
#include <set>

#include "server/base/json.h"
#include "server/base/table.h"
#include "server/cli/commands.h"
#include "server/cli/shared_flags.h"
#include "server/files/files.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
A setting is found (in the model's files), given (in model.yaml or --set) or assumed (a stock
model's default). Check the assumed ones against your training code.

Examples:
  boxcar inspect checkpoint.pth
  boxcar inspect checkpoint.pth --set min_size=600 --set 'labels=[background, cat, dog]')";

// Kernels are chosen for each input size.
constexpr Size kExampleImage = {480, 640};

struct InspectOptions {
  std::string model;
  bool json = false;
  ModelOptions loading;
};

std::string to_string(Size size) { return cat(size.width, "x", size.height); }

std::string what_it_gives(const DetailSpec& details) {
  std::vector<std::string> parts = {details.rotated_boxes ? "rotated boxes" : "boxes"};
  if (details.masks != MaskKind::kNone) parts.emplace_back("masks");
  if (details.keypoints > 0) {
    const std::string names = printable(join_some(details.keypoint_names));
    parts.push_back(cat(details.keypoints, " keypoints", names.empty() ? "" : ": ", names));
  }
  return join(parts);
}

std::string summary(const ImageModel& model, const ModelSource& source, const Recipe& recipe,
                    int threads) {
  const DetectorInfo& info = model.info();
  std::vector<std::string> labels;
  labels.reserve(info.labels.size());
  for (const std::string& label : info.labels) labels.push_back(printable(label));

  Table table("ll");
  table.add({"name", model.name});
  table.add({"source", printable(to_string(source))});
  table.add({"architecture", info.architecture});
  table.add({"parameters", fixed(static_cast<double>(info.parameters) / 1e6, 1) + " million"});
  table.add({"labels", cat(labels.size(), ": ", join_some(labels))});
  if (info.details.any()) table.add({"gives", what_it_gives(info.details)});
  table.add({"runs on", cat(model.device_names(), " (", model.device().hardware, ", ",
                            to_string(model.device().precision), "), threads ", threads)});
  table.add({"input",
             cat("a ", to_string(kExampleImage), " image becomes ", to_string(recipe.size),
                 recipe.padded == recipe.size ? "" : ", padded to " + to_string(recipe.padded))});
  table.add({"activations", format_bytes(model.detector().arena_bytes(1, recipe.padded, threads)) +
                                " for that image"});
  return table.to_string();
}

std::string settings(const Model& model) {
  Table table("lll");
  table.add({"setting", "source", "value"});
  for (const auto& [key, setting] : model.info().settings.all()) {
    const Datum& given = setting.value;
    const bool is_size = (key == "fixed_size" || key == "fit_size" || key == "pad_size") &&
                         given.is_list() && given.as_list().size() == 2;
    const std::string value = is_size ? cat("{width: ", given.as_list()[0].to_string(),
                                            ", height: ", given.as_list()[1].to_string(), "}")
                                      : given.to_string();
    table.add({key, to_string(setting.source), key == "labels" ? abridge(value, 60) : value});
  }
  return table.to_string();
}

std::string kernels(const ImageModel& model, Size padded, int threads) {
  struct Use {
    int count = 0;
    std::set<std::string> ops;
  };
  std::map<std::string, Use> uses;
  std::vector<std::string> on_host;
  for (const OperatorInfo& info : model.detector().operators(padded, threads)) {
    if (info.kernel == kHostKernel)
      on_host.push_back(cat("  ", printable(info.name), " (", info.op, ")\n"));
    ++uses[info.kernel].count;
    uses[info.kernel].ops.insert(info.op);
  }
  Table table("lrl");
  table.add({"kernel", "uses", "operators"});
  for (const auto& [kernel, use] : uses)
    table.add({kernel, std::to_string(use.count), join(use.ops)});
  if (model.device().backend->on_host()) return table.to_string();
  return cat(table.to_string(), "\nOn the host in each run:", on_host.empty() ? " nothing" : "",
             "\n", join(on_host, ""));
}

std::string as_json(const Model& model) {
  const DetectorInfo& info = model.info();
  const Datum labels = Datum::strings(info.labels);
  std::vector<std::string> keys;
  std::vector<Datum> values;
  for (const auto& [key, setting] : info.settings.all()) {
    keys.push_back(key);
    values.push_back(Datum::map({"source", "value"}, {Datum::string(to_string(setting.source)),
                                                      key == "labels" ? labels : setting.value}));
  }
  std::string text =
      datum_json(Datum::map({"name", "architecture", "parameters", "labels", "settings"},
                            {Datum::string(model.name), Datum::string(info.architecture),
                             Datum::number(static_cast<double>(info.parameters)), labels,
                             Datum::map(std::move(keys), std::move(values))}));
  // Settings need a double's digits, and details a float's, so the two are written apart.
  return text.insert(text.size() - 1, R"(,"details":)" + details_json(info.details));
}

int inspect(const InspectOptions& options) {
  const int threads = thread_count(options.loading);
  const char* gap = "";
  for (const ModelSource& source : resolve_models({options.model})) {
    const ImageModelHandle model = load_detector(source, options.loading);
    if (options.json) {
      print(as_json(*model) + "\n");
      continue;
    }
    const Recipe recipe = model->recipe_for(kExampleImage);
    print(cat(gap, summary(*model, source, recipe, threads), "\n", settings(*model), "\n",
              kernels(*model, recipe.padded, threads)));
    gap = "\n";
  }
  return 0;
}

}  // namespace

Command inspect_command() {
  const auto options = std::make_shared<InspectOptions>();
  return {
      .name = "inspect",
      .summary = "Show a model's architecture, settings and kernels",
      .details = cat(kModelHelp, kDetails),
      .groups = {{"Options",
                  {required(text_flag("MODEL", "", options->model, "The model to describe")),
                   switch_flag("--json", options->json, "Print one JSON object for each model")}},
                 model_flags(options->loading)},
      .run = [options] { return inspect(*options); }};
}

}  // namespace boxcar
