#include "server/inference/infer_messages.h"

#include <algorithm>
#include <numeric>

#include "server/inference/parameters.h"
#include "server/inference/signature.h"
#include "server/inference/wire_tensors.h"

namespace boxcar {
namespace {

constexpr const char* kImageForms =
    "BYTES [N], an image file in each element, or UINT8 pixels, [H, W, 3] or [N, H, W, 3]";

void check_count(int64_t images, int most) {
  require(images > 0, "it has no image");
  if (images > most) {
    fail(Code::kTooLarge, "it has ", images, " images, and the limit is ", most,
         "; send fewer at once, or raise --max-request-images and --max-queue");
  }
}

PixelFormat pixel_format(const Parameters& parameters, int64_t channels) {
  if (channels == 1) return PixelFormat::kGray;
  const std::string format = find_parameter(parameters, "pixel_format").value_or("rgb");
  require(format == "rgb" || format == "bgr",
          "for three channels, the parameter pixel_format is rgb or bgr, and not ", quote(format));
  return format == "rgb" ? PixelFormat::kRgb : PixelFormat::kBgr;
}

std::vector<Request> read_images(WireInput input, const Parameters& parameters,
                                 const Request& common, int most) {
  std::vector<Request> requests;
  Shape shape = input.shape();
  if (input.datatype() == kBytesType) {
    check_count(element_count(shape), most);
    for (std::string& file : input.take_strings())
      requests.emplace_back(common).image = std::move(file);
    return requests;
  }
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  require(input.datatype() == "UINT8" && shape.size() == 4 && (shape[3] == 3 || shape[3] == 1),
          "expected ", kImageForms, ", got ", quote(input.datatype()), to_string(input.shape()),
          ". To send a graph its own tensors, set `output_form: tensors` in its model.yaml");
  check_count(shape[0], most);
  std::string raw = input.take_raw();
  const size_t each = raw.size() / shape[0];
  for (int64_t i = 0; i < shape[0]; ++i) {
    Request& request = requests.emplace_back(common);
    request.pixels = {shape[2], shape[1], pixel_format(parameters, shape[3])};
    if (shape[0] > 1) request.image = raw.substr(i * each, each);
  }
  if (shape[0] == 1) requests[0].image = std::move(raw);
  return requests;
}

template <class T>
void append(const T& value, std::string& raw) {
  raw.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

/// In the order of outputs_of().
std::vector<std::pair<Shape, std::string>> detection_outputs(const std::vector<Reply>& replies) {
  std::string boxes;
  std::string scores;
  std::string label_ids;
  std::string labels;
  std::string counts;
  int64_t total = 0;
  for (const Reply& reply : replies) {
    for (const LabelledDetection& found : reply.detections) {
      append(found.box, boxes);
      append(found.score, scores);
      append(int32_t{found.label_id}, label_ids);
      append_string(found.label, labels);
    }
    append(static_cast<int32_t>(reply.detections.size()), counts);
    total += std::ssize(reply.detections);
  }
  return {{{total, 4}, boxes},
          {{total}, scores},
          {{total}, label_ids},
          {{total}, labels},
          {{std::ssize(replies)}, counts}};
}

}  // namespace

std::vector<Request> read_infer_request(inference::ModelInferRequest& message,
                                        const Request& common, int most_images) {
  const auto context = [&](int index) { return "input " + quote(message.inputs(index).name()); };
  if (common.pinned->detector) {
    require(message.inputs_size() == 1 && message.inputs(0).name() == kImageInput,
            "a detector has one input, '", kImageInput, "', which is ", kImageForms,
            ". To send a graph its own tensors, set `output_form: tensors` in its model.yaml");
    return with_context(context(0), [&] {
      return read_images({message, 0}, message.parameters(), common, most_images);
    });
  }
  const std::vector<Port>& ports = common.pinned->graph->inputs();
  require(message.inputs_size() <= std::ssize(ports), "the request has ", message.inputs_size(),
          " inputs, and the model takes ", to_string(ports));
  std::vector<Request> requests = {common};
  NamedTensors& tensors = requests[0].tensors.emplace();
  for (int i = 0; i < message.inputs_size(); ++i) {
    with_context(context(i), [&] {
      WireInput input(message, i);
      require(tensors.emplace(input.name(), input.take_tensor()).second, "it is given twice");
    });
  }
  return requests;
}

std::vector<size_t> wanted_outputs(const inference::ModelInferRequest& message,
                                   const Model& model) {
  std::vector<std::string> names;
  for (const WirePort& port : outputs_of(model)) names.push_back(port.name);
  std::vector<size_t> wanted(message.outputs().empty() ? names.size() : 0);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (const auto& output : message.outputs()) {
    for (const char* extension : {"shared_memory_region", "classification"}) {
      if (output.parameters().count(extension) == 0) continue;
      fail(Code::kUnsupported, "the output ", quote(output.name()), " asks for ", extension,
           ", which Boxcar does not have; ask for the tensor itself");
    }
    const size_t index = std::ranges::find(names, output.name()) - names.begin();
    require(index < names.size(), "the model has no output ", quote(output.name()), "; it has ",
            join_some(names));
    require(std::ranges::count(wanted, index) == 0, "the output ", quote(output.name()),
            " is asked for twice");
    wanted.push_back(index);
  }
  return wanted;
}

void write_outputs(const Model& model, const std::vector<size_t>& wanted,
                   const std::vector<Reply>& replies, inference::ModelInferResponse& response) {
  const std::vector<WirePort> ports = outputs_of(model);
  auto detections = detection_outputs(replies);
  for (const size_t index : wanted) {
    auto& output = *response.add_outputs();
    output.set_name(ports[index].name);
    if (model.detector) {
      auto& [shape, raw] = detections[index];
      output.set_datatype(ports[index].datatype);
      output.mutable_shape()->Add(shape.begin(), shape.end());
      response.add_raw_output_contents(std::move(raw));
    } else {
      const Tensor& tensor = replies[0].outputs[index];
      output.set_datatype(datatype_of(tensor.type.dtype));
      output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
      response.add_raw_output_contents(tensor.data, tensor.type.bytes());
    }
  }
}

}  // namespace boxcar
