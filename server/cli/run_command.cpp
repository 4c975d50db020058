#include <algorithm>

#include "engine/formats/npy.h"
#include "engine/formats/onnx/onnx_model.h"
#include "engine/runtime/executor.h"
#include "server/cli/commands.h"
#include "server/cli/shared_flags.h"
#include "server/cli/tensor_files.h"
#include "server/files/files.h"
#include "server/files/output_file.h"
#include "server/pipeline/machine.h"

namespace boxcar {
namespace {

constexpr const char* kDetails = R"(
MODEL is an ONNX file, or a folder with one. Each output is written to DIR/NAME.npy, and gets a line
with its file, dtype and shape.

Example:
  boxcar run upscale.onnx --input x=photo.npy --output out/)";

struct RunOptions {
  std::string model;
  std::vector<std::string> inputs;
  std::string output;
  ModelOptions loading;
};

std::vector<Tensor> read_inputs(const std::vector<std::string>& arguments,
                                const std::vector<Port>& ports) {
  std::vector<Tensor> tensors(ports.size());
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) {
      throw UsageError("--input: expected NAME=FILE.npy, got " + quote(argument));
    }
    const std::string name = argument.substr(0, equals);
    const std::string file = argument.substr(equals + 1);
    const auto port = std::ranges::find(ports, name, &Port::name);
    require(port != ports.end(), "the graph has no input ", quote(name), "; it takes ",
            to_string(ports));
    Tensor& tensor = tensors[port - ports.begin()];
    require(!tensor.defined(), "the input ", quote(name), " is given twice");
    tensor = with_context(quote(file), [&] { return parse_npy(without_seal(read_file(file))); });
  }
  std::vector<Port> missing;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!tensors[i].defined()) missing.push_back(ports[i]);
  }
  require(missing.empty(), "give --input NAME=FILE.npy for ", to_string(missing));
  return tensors;
}

std::vector<Tensor> run_graph(OnnxModel& onnx, const std::vector<Tensor>& inputs,
                              const Device& device, int threads) {
  Types types;
  std::vector<Shape> shapes;
  std::vector<WriteInput> writers;
  for (const Tensor& input : inputs) {
    types.push_back(input.type);
    shapes.push_back(input.shape());
    writers.emplace_back([&](const TensorView& view) { copy_elements(input, view); });
  }
  onnx.set_example(types);
  const CompiledModel model(std::move(onnx.graph), device.backend, threads);
  const auto plan = model.plan(shapes, threads);
  if (const size_t budget = device.memory > 0 ? device.memory : default_memory_budget();
      plan->arena_bytes > budget) {
    fail(Code::kTooLarge, "these inputs need ", format_bytes(plan->arena_bytes),
         " of memory, and there is ", format_bytes(budget), "; use smaller ones");
  }
  Arena arena;
  return execute(model, *plan, writers, arena);
}

int run(const RunOptions& options) {
  const ModelSource source = resolve_model(options.model);
  const CheckpointAndDevices read = read_for_device(source, options.loading);
  const std::shared_ptr<OnnxModel> onnx = read.checkpoint.onnx;
  require(onnx != nullptr, to_string(source),
          " is not an ONNX file; for a detector's checkpoint, use `boxcar detect`");
  onnx->graph.quantization = read.checkpoint.quantization;
  const std::vector<Tensor> inputs = read_inputs(options.inputs, onnx->inputs);
  const std::vector<Tensor> outputs = with_context(to_string(source), [&] {
    return run_graph(*onnx, inputs, *read.only_device(), thread_count(options.loading));
  });

  std::vector<std::pair<std::string, Tensor>> named;
  for (const Port& port : onnx->outputs) named.emplace_back(port.name, outputs[named.size()]);
  write_tensors(options.output, named);
  return 0;
}

}  // namespace

Command run_command() {
  const auto options = std::make_shared<RunOptions>();
  return {.name = "run",
          .summary = "Run an ONNX graph on plain tensors",
          .details = kDetails + 1,
          .groups = {{"Options",
                      {required(text_flag("MODEL", "", options->model, "The graph to run")),
                       list_flag("--input", "NAME=FILE.npy", options->inputs, "One of its inputs"),
                       required(text_flag("--output", "DIR", options->output,
                                          "The folder for its outputs"))}},
                     model_flags(options->loading)},
          .run = [options] { return run(*options); }};
}

}  // namespace boxcar
