#include "engine/runtime/control_flow.h"

#include <cstring>

#include "engine/base/error.h"

namespace boxcar {
namespace {

std::vector<Tensor> call(const CompiledModel::Subgraph& graph, std::span<const TensorView> inputs,
                         RunState& state) {
  GraphRun run(*graph.model, graph.plan, nullptr, state);
  run.lend_inputs(inputs);
  return run.run();
}

/// One of a loop's outputs over its rounds.
class Stack {
 public:
  void push(const Tensor& layer) {
    if (count_++ == 0) type_ = layer.type;
    if (layer.type != type_) {
      fail(Code::kInvalidArgument, "an output is ", to_string(type_), " in one round and ",
           to_string(layer.type), " in another");
    }
    if (bytes_.size() + type_.bytes() > RunState::kMostHeapBytes / 4) {
      fail(Code::kTooLarge, "an output has grown past ", format_bytes(bytes_.size()));
    }
    bytes_.append(layer.as<char>(), type_.bytes());
  }

  Tensor result(const TensorType& if_empty) const {
    Shape shape = type_.shape;
    shape.insert(shape.begin(), count_);
    Tensor all(count_ > 0 ? TensorType{type_.dtype, shape} : if_empty);
    std::memcpy(all.data, bytes_.data(), bytes_.size());
    return all;
  }

 private:
  TensorType type_;
  int64_t count_ = 0;
  std::string bytes_;
};

std::vector<Tensor> run_loop(const Loop& op, const CompiledModel::Subgraph& body,
                             std::span<const TensorView> inputs, RunState& state) {
  const int64_t most = integer_of(state.queue.download(inputs[0]));
  // The round's number, the condition, and the carried values.
  std::vector<Tensor> carried(1);
  for (const TensorView& input : inputs.subspan(1, 1 + op.carried)) {
    carried.push_back(state.queue.download(input));
  }
  std::vector<Stack> stacks(op.empty_stacks.size());
  std::vector<TensorView> arguments(inputs.begin(), inputs.end());
  for (int64_t round = 0; round < most && (!op.has_condition || number_of(carried[1]) != 0);
       ++round) {
    state.count_round();
    carried[0] = Tensor::list({round}).reshaped({});
    std::vector<Buffer> placed;
    for (size_t i = 0; i < carried.size(); ++i) {
      arguments[i] = {carried[i].type, placed.emplace_back(state.queue.place(carried[i])).data()};
    }
    const std::vector<Tensor> results = call(body, arguments, state);
    std::copy_n(results.begin(), 1 + op.carried, carried.begin() + 1);
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(results[1 + op.carried + i]);
  }
  carried.erase(carried.begin(), carried.begin() + 2);
  for (size_t i = 0; i < stacks.size(); ++i)
    carried.push_back(stacks[i].result(op.empty_stacks[i]));
  return carried;
}

}  // namespace

std::vector<Tensor> run_subgraphs(const Op& op, std::span<const CompiledModel::Subgraph> graphs,
                                  std::span<const TensorView> inputs, RunState& state) {
  if (const auto* loop = std::get_if<Loop>(&op)) return run_loop(*loop, graphs[0], inputs, state);
  const size_t first = graphs[0].model->graph().inputs.size();
  return number_of(state.queue.download(inputs[0])) != 0
             ? call(graphs[0], inputs.subspan(1, first), state)
             : call(graphs[1], inputs.subspan(1 + first), state);
}

}  // namespace boxcar
