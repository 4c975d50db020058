#include "engine/models/run_stages.h"
#include "preprocessing/decode/decode.h"
#include "preprocessing/recipe/recipe_maker.h"
#include "server/cli/commands.h"
#include "server/cli/shared_flags.h"
#include "server/cli/tensor_files.h"
#include "server/files/files.h"
#include "server/pipeline/decode_options.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
It writes input.npy, features.N.npy for each of the backbone's maps, and a Faster R-CNN's
proposals.npy. Python's boxcar.verify compares them with the framework's.

Example:
  boxcar stages checkpoint.pth photo.jpg --output out/)";

struct StagesOptions {
  std::string model;
  std::string image;
  std::string output;
  ModelOptions loading;
};

int write_stages(const StagesOptions& options) {
  const ModelSource source = resolve_model(options.model);
  CheckpointAndDevices read = read_for_device(source, options.loading);
  Checkpoint& checkpoint = read.checkpoint;
  const std::shared_ptr<const Device> device = read.only_device();
  require(checkpoint.onnx == nullptr, to_string(source),
          " is an ONNX graph, whose stages Boxcar cannot tell apart; see `boxcar run`");
  DetectorGraph built = with_context(to_string(source), [&] {
    return build_graph(std::move(checkpoint), options.loading.strict);
  });

  const InputSpec& input = built.info.input;
  const Image image = with_context(quote(options.image), [&] {
    return decode_image(read_file(options.image), decode_options(built.info));
  });
  const Recipe recipe = RecipeMaker(input).make(image.size());
  const int threads = thread_count(options.loading);
  const NamedTensors stages =
      run_stages(std::move(built), device->backend, threads, recipe.size, recipe.padded,
                 [&](InputImage, Queue& queue, const TensorView& input) {
                   device->prepare(recipe, image, queue, input);
                 });
  write_tensors(options.output, {stages.begin(), stages.end()});
  return 0;
}

}  // namespace

Command stages_command() {
  const auto options = std::make_shared<StagesOptions>();
  return {.name = "stages",
          .summary = "Write the tensors on a detector's way from an image to its boxes",
          .details = cat(kModelHelp, kDetails),
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The model to run")),
                       required(text_flag("IMAGE", "", options->image, "An image file")),
                       required(text_flag("--output", "DIR", options->output,
                                          "The folder for the tensors"))}},
                     model_flags(options->loading)},
          .run = [options] { return write_stages(*options); }};
}

}  // namespace boxcar
