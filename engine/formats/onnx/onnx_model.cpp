#include "engine/formats/onnx/onnx_model.h"

#include "engine/base/error.h"

namespace boxcar {

std::string to_string(const Port& port) {
  std::vector<std::string> axes;
  for (const int64_t extent : port.shape.value_or(Shape())) {
    axes.push_back(extent == kAny ? "*" : cat(extent));
  }
  return cat(quote(port.name), ' ', to_string(port.dtype),
             port.shape ? cat('[', join(axes), ']') : "");
}

std::string to_string(const std::vector<Port>& ports) {
  std::vector<std::string> texts;
  texts.reserve(ports.size());
  for (const Port& port : ports) texts.push_back(to_string(port));
  return join_some(texts);
}

void OnnxModel::set_example(const Types& example) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = inputs[i];
    expect("input " + quote(port.name), example[i], port.shape.value_or(example[i].shape),
           port.dtype);
    Value& value = graph.values[graph.inputs[i]];
    value.type = example[i];
    value.typed = true;
  }
}

}  // namespace boxcar
