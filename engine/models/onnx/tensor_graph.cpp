#include "engine/models/onnx/tensor_graph.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/base/error_of.h"
#include "engine/models/onnx/separate_rows.h"
#include "engine/runtime/executor.h"
#include "engine/tensor/visit_dtype.h"

namespace boxcar {
namespace {

/// Of an output's largest value. Kernels sum in another order when the batch differs.
constexpr double kRowTolerance = 1e-3;
constexpr size_t kMostProbeBytes = size_t{1} << 30U;
constexpr const char* kIndependentRows = "independent_rows";

bool has_free_rows(const Port& port) { return !port.shape->empty() && port.shape->front() == kAny; }

/// Takes `independent_rows` out of `batching`, whose other keys are for the scheduler.
bool take_promise_of_independent_rows(Settings& settings) {
  const Datum* batching = settings.find("batching");
  const Datum* promise =
      batching != nullptr && batching->is_map() ? batching->find(kIndependentRows) : nullptr;
  if (promise == nullptr) return false;
  const bool promised = with_context(kIndependentRows, [&] { return promise->as_bool(); });
  std::vector<std::string> keys = batching->keys();
  std::erase(keys, kIndependentRows);
  std::vector<Datum> values;
  values.reserve(keys.size());
  for (const std::string& key : keys) values.push_back(*batching->find(key));
  settings.set("batching", Datum::map(std::move(keys), std::move(values)), Source::kGiven);
  return promised;
}

std::vector<Shape> shapes_of(const TensorGraph::Tensors& tensors) {
  std::vector<Shape> shapes;
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return shapes;
}

/// One of `parts` equal runs of rows. The first axis is the outermost in every layout.
TensorView part_of(TensorView whole, size_t part, size_t parts) {
  if (parts == 1) return whole;
  whole.type.shape[0] /= static_cast<int64_t>(parts);
  whole.data = whole.as<std::byte>() + part * whole.type.bytes();
  return whole;
}

bool are_close(const Tensor& one, const Tensor& other) {
  if (one.type != other.type) return false;
  double largest = 0;
  double farthest = 0;
  bool comparable = true;
  visit_dtype(one.type.dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < one.type.elements(); ++i) {
      const auto a = static_cast<double>(one.as<T>()[i]);
      const auto b = static_cast<double>(other.as<T>()[i]);
      if (std::is_floating_point_v<T> && std::isfinite(a)) largest = std::max(largest, std::abs(a));
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      comparable = comparable && std::isfinite(a - b);
      farthest = std::max(farthest, std::abs(a - b));
    }
  });
  return comparable && farthest <= kRowTolerance * largest;
}

}  // namespace

bool TensorGraph::is_asked_for(const Settings& settings) {
  const Datum* form = settings.find("output_form");
  return form != nullptr && form->kind() == Datum::Kind::kString && form->as_string() == "tensors";
}

std::vector<std::string> TensorGraph::foreign_keys(const Settings& settings) {
  std::vector<std::string> keys;
  for (const auto& [key, setting] : settings.all()) {
    const bool own = key == "batching" || key == "example_shapes" ||
                     (key == "output_form" && is_asked_for(settings));
    if (!own && setting.source == Source::kGiven) keys.push_back(key);
  }
  return keys;
}

TensorGraph::TensorGraph(OnnxModel model, Settings settings, std::shared_ptr<const Backend> backend,
                         int threads) {
  const std::vector<std::string> foreign = foreign_keys(settings);
  require(foreign.empty(), "a graph of plain tensors has no ", join(foreign), "; remove that");
  const Datum* given = settings.find("example_shapes");
  example_ = choose_example(model, given != nullptr && !given->is_null() ? given : nullptr);
  const bool promised = take_promise_of_independent_rows(settings);
  info_ = {.architecture = "onnx:tensors",
           .parameters = model.parameters,
           .settings = std::move(settings)};
  inputs_ = std::move(model.inputs);
  outputs_ = std::move(model.outputs);
  batches_ = !inputs_.empty() && std::ranges::all_of(inputs_, has_free_rows) &&
             std::ranges::all_of(outputs_, has_free_rows);
  batches_ = batches_ && (promised || keeps_rows_separate(model.graph, example_));
  model_ = std::make_unique<CompiledModel>(std::move(model.graph), std::move(backend), threads);
  if (batches_ && !promised && error_of([&] { batches_ = grows_with_rows(threads); })) {
    batches_ = false;
  }
  batches_ = batches_ && rows_are_independent(threads);  // Which runs a batch.
  require(batches_ || !promised, "batching: ", kIndependentRows,
          " needs a free first axis in every input and output, and rows that get the same together "
          "as alone, which this graph does not have; remove it");
}

TensorGraph::~TensorGraph() = default;

/// Whether all that a run computes has a part for each row, as a maximum over them all has not.
bool TensorGraph::grows_with_rows(int threads) const {
  const auto plan_for = [&](int64_t rows) {
    std::vector<Shape> shapes;
    for (const TensorType& type : example_) shapes.emplace_back(type.shape)[0] = rows;
    return model_->plan(shapes, threads);
  };
  const auto two = plan_for(2);
  const auto three = plan_for(3);
  return three->arena_bytes <= kMostProbeBytes &&
         std::ranges::all_of(three->steps, [&](const PlannedStep& step) {
           return !step.late &&
                  std::ranges::all_of(model_->graph().nodes[step.node].outputs, [&](ValueId id) {
                    return two->types[id].elements() * 3 == three->types[id].elements() * 2;
                  });
         });
}

bool TensorGraph::gives_rows_what_they_get_alone(Spread spread, int threads) const {
  Types row = example_;
  for (TensorType& type : row) type.shape[0] = 1;
  const std::vector<Tensors> rows = {made_up_tensors(row, spread, 0),
                                     made_up_tensors(row, spread, 1),
                                     made_up_tensors(row, spread, 2)};
  Arena arena;
  const std::vector<Tensors> together = run(rows, threads, arena);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!std::ranges::equal(run({&rows[i], 1}, threads, arena)[0], together[i], are_close))
      return false;
  }
  return true;
}

/// A trial, which can show that rows mix but never that they do not.
bool TensorGraph::rows_are_independent(int threads) const {
  bool narrow_passes = false;
  try {
    narrow_passes = gives_rows_what_they_get_alone(Spread::kNarrow, threads);
    return narrow_passes && gives_rows_what_they_get_alone(Spread::kWide, threads);
  } catch (const Error&) {
    return narrow_passes;  // Wide values may be past the end of a table.
  }
}

bool TensorGraph::can_batch(const Tensors& inputs) const {
  return batches_ && std::ranges::all_of(inputs, [&](const Tensor& input) {
           return input.dim(0) == inputs[0].dim(0);
         });
}

TensorGraph::Tensors TensorGraph::example() const {
  return made_up_tensors(example_, Spread::kNarrow, 0);
}

TensorGraph::Tensors TensorGraph::arrange(const NamedTensors& inputs) const {
  for (const auto& [name, tensor] : inputs) {
    require(std::ranges::count(inputs_, name, &Port::name) > 0, "the model has no input ",
            quote(name), "; it takes ", to_string(inputs_));
  }
  Tensors arranged;
  for (const Port& port : inputs_) {
    const auto found = inputs.find(port.name);
    require(found != inputs.end(), "the input ", to_string(port), " is missing");
    expect("input " + quote(port.name), found->second.type, *port.shape, port.dtype);
    arranged.push_back(found->second);
  }
  return arranged;
}

TensorGraph::Needs TensorGraph::needs(const Tensors& inputs, int threads) const {
  const auto plan = model_->plan(shapes_of(inputs), threads);
  Needs needs{plan->arena_bytes, model_->heap_bytes()};
  for (const ValueId id : model_->graph().outputs) {
    if (plan->places[id] != Place::kHeap) needs.outputs += plan->types[id].bytes();
  }
  return needs;
}

void TensorGraph::set_up(const Tensors& inputs, int threads) const {
  model_->plan(shapes_of(inputs), threads)->set_up();
}

std::vector<TensorGraph::Tensors> TensorGraph::run(std::span<const Tensors> requests, int threads,
                                                   Arena& arena) const {
  const size_t count = requests.size();
  std::vector<Shape> shapes = shapes_of(requests[0]);
  for (const Tensors& request : requests) {
    require(count == 1 || (shapes_of(request) == shapes && can_batch(request)),
            "these requests cannot share a batch");
  }
  std::vector<WriteInput> writers;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (count > 1) shapes[i][0] *= static_cast<int64_t>(count);
    writers.emplace_back([&, i](const TensorView& input) {
      for (size_t r = 0; r < count; ++r) copy_elements(requests[r][i], part_of(input, r, count));
    });
  }
  Tensors whole = execute(*model_, *model_->plan(shapes, threads), writers, arena);
  if (count == 1) return {std::move(whole)};

  std::vector<Tensors> results(count);
  for (const Tensor& output : whole) {
    require(output.type.rank() > 0 && output.dim(0) == shapes[0][0],
            "an output has not one row for each row of the inputs");
    for (size_t r = 0; r < count; ++r) {
      const TensorView part = part_of(output, r, count);
      copy_elements(part, results[r].emplace_back(part.type));
    }
  }
  return results;
}

}  // namespace boxcar
