// A graph's own tensors, in and out.

#include "server/inference/infer_format.h"
#include "server/inference/wire_tensors.h"

namespace boxcar {
namespace {

std::vector<WirePort> to_wire(const std::vector<Port>& ports) {
  std::vector<WirePort> wire;
  wire.reserve(ports.size());
  for (const Port& port : ports) wire.push_back({port.name, datatype_of(port.dtype), *port.shape});
  return wire;
}

class TensorFormat final : public InferFormat {
 public:
  std::vector<WirePort> inputs(const Model& model) const override {
    return to_wire(model.signature().inputs);
  }
  std::vector<WirePort> outputs(const Model& model) const override {
    return to_wire(model.signature().outputs);
  }
  std::vector<std::string> parameter_names() const override { return {}; }

  std::vector<Request> read(inference::ModelInferRequest& message, const Request& common,
                            int /*most_images*/) const override {
    const std::vector<Port>& ports = common.pinned->signature().inputs;
    require(message.inputs_size() <= std::ssize(ports), "the request has ", message.inputs_size(),
            " inputs, and the model takes ", to_string(ports));
    std::vector<Request> requests = {common};
    NamedTensors& tensors = requests[0].tensors.emplace();
    for (int i = 0; i < message.inputs_size(); ++i) {
      with_context("input " + quote(message.inputs(i).name()), [&] {
        WireInput input(message, i);
        require(tensors.emplace(input.name(), input.take_tensor()).second, "it is given twice");
      });
    }
    return requests;
  }

  WireOutput write(const Model& model, size_t index,
                   const std::vector<Reply>& replies) const override {
    const Tensor& tensor = replies[0].outputs[index];
    WireOutput output{
        {model.signature().outputs[index].name, datatype_of(tensor.type.dtype), tensor.shape()}};
    output.raw.assign(tensor.as<char>(), tensor.type.bytes());
    return output;
  }
};

}  // namespace

const InferFormat& tensor_format() {
  static const TensorFormat format;
  return format;
}

}  // namespace boxcar
