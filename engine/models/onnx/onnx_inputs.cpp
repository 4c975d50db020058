#include "engine/models/onnx/onnx_inputs.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/backends/host/kernels.h"

namespace boxcar {
namespace {

constexpr int64_t kMostFixedBatch = 256;

size_t rank_of(const Port& port) { return port.shape ? port.shape->size() : 0; }

bool mentions(const Port& port, std::string_view word) {
  return port.name.find(word) != std::string::npos;
}

bool is_image(const Port& port, int64_t channels) {
  if (rank_of(port) != 3 && rank_of(port) != 4) return false;
  const Shape& shape = *port.shape;
  const int64_t first = shape[shape.size() - 3];
  return (port.dtype == DType::kF32 || port.dtype == DType::kU8) && !mentions(port, "mask") &&
         (first == channels || first == kAny || shape.back() == channels);
}

void convert(const TensorView& from, const TensorView& to) {
  host::run(Cast{to.type.dtype}, {{from}, {to}}, {});
}

/// One of a mask's two edges: true on each image, and false on its padding.
void write_edge(const std::vector<Size>& sizes, Size padded, int Size::*side,
                const TensorView& input) {
  const int64_t cells = input.dim(1) * input.dim(2);
  auto* next = input.as<uint8_t>();
  for (const Size size : sizes) {
    for (int64_t cell = 0; cell < cells; ++cell) *next++ = cell * padded.*side < size.*side * cells;
  }
}

/// Width and height, so that boxes come in pixels of the network's input.
void write_widths_and_heights(const std::vector<Size>& sizes, const TensorView& input) {
  Shape both;
  for (const Size size : sizes) both.insert(both.end(), {size.width, size.height});
  convert(Tensor::list(both).reshaped(input.shape()), input);
}

}  // namespace

OnnxInputs::OnnxInputs(const std::vector<Port>& ports, SettingsReader& settings) : ports_(ports) {
  const auto first_with = [&](int64_t channels) -> size_t {
    const auto fits = [&](const Port& port) { return is_image(port, channels); };
    return std::ranges::find_if(ports, fits) - ports.begin();
  };
  for (const int64_t channels : {3, 1, 4}) {
    image_ = first_with(channels);
    if (image_ < ports.size()) break;
  }
  require(image_ < ports.size(), "none of the graph's inputs (", to_string(ports),
          ") is an image with one, three or four channels",
          "; for a graph of plain tensors, use `boxcar run`, or serve it with "
          "`output_form: tensors`");
  const Port& image = ports[image_];
  for (const Port& port : ports) {
    // torchvision's export of a list of images has an input for each.
    if (!mentions(port, "mask") && port.shape == image.shape && port.dtype == image.dtype) {
      roles_.push_back(Role::kImage);
    } else if (mentions(port, "mask") && rank_of(port) == 3) {
      roles_.push_back(Role::kMask);
    } else if (port.name == "scale_factor" && rank_of(port) == 2) {
      roles_.push_back(Role::kScales);
    } else {
      require(port.name == "orig_target_sizes" && rank_of(port) == 2,
              "Boxcar cannot tell what to give the input ", to_string(port),
              "; export the model with the image alone, or with pixel_mask, orig_target_sizes or "
              "scale_factor");
      roles_.push_back(Role::kSizes);
    }
  }

  Shape shape = *image.shape;
  has_batch_axis_ = shape.size() == 4;
  if (!has_batch_axis_) shape.insert(shape.begin(), 1);
  const auto found = [&](const char* key, const char* value) {
    settings.record(key, Datum::string(value), Source::kFound);
  };
  const auto is_channels = [](int64_t extent) { return extent == 1 || extent == 4; };
  const bool last =
      shape[1] != 3 && (shape[3] == 3 || (is_channels(shape[3]) && !is_channels(shape[1])));
  found("input_layout", last ? "nhwc" : "nchw");
  found("input_type", takes_bytes() ? "uint8" : "float32");
  channels_last_ = settings.choice("input_layout", {"nchw", "nhwc"}) == 1;
  const int64_t channels = shape[channels_last_ ? 3 : 1];
  if (is_channels(channels)) channels_ = static_cast<int>(channels);
  require((channels == channels_ || channels == kAny) &&
              settings.choice("input_type", {"float32", "uint8"}) == (takes_bytes() ? 1 : 0),
          "input_layout or input_type does not fit the input ", to_string(image),
          "; leave them out");
  batch_ = shape[0];
  height_ = shape[channels_last_ ? 1 : 2];
  width_ = shape[channels_last_ ? 2 : 3];
  require(batch_ != 0 && batch_ <= kMostFixedBatch && height_ != 0 && width_ != 0 &&
              std::max(height_, width_) <= kLongestSide && (height_ == kAny) == (width_ == kAny),
          "the input ", to_string(image),
          " has a shape that Boxcar does not serve; export it with ", "a batch of at most ",
          kMostFixedBatch, ", and both sides fixed or both free");
}

std::optional<Size> OnnxInputs::fixed_size() const {
  if (height_ == kAny) return std::nullopt;
  return Size{static_cast<int>(height_), static_cast<int>(width_)};
}

Shape OnnxInputs::image_shape(int64_t batch, Size size) const {
  Shape shape = {size.height, size.width};
  shape.insert(channels_last_ ? shape.end() : shape.begin(), channels_);
  if (has_batch_axis_) shape.insert(shape.begin(), batch);
  return shape;
}

Types OnnxInputs::types(int64_t batch, Size size) const {
  Types types;
  for (size_t i = 0; i < ports_.size(); ++i) {
    const bool is_pixels = roles_[i] == Role::kImage || roles_[i] == Role::kFourthChannel;
    Shape shape = is_pixels ? image_shape(batch, size) : Shape{batch, 2};
    if (!is_pixels && roles_[i] != Role::kSizes && roles_[i] != Role::kScales) {
      const Shape& declared = *ports_[i].shape;
      shape = {batch, declared[1] == kAny ? size.height : declared[1],
               declared[2] == kAny ? size.width : declared[2]};
      if (roles_[i] == Role::kMaskRows) shape[2] = 1;
      if (roles_[i] == Role::kMaskColumns) shape[1] = 1;
    }
    types.push_back({ports_[i].dtype, shape});
  }
  return types;
}

void OnnxInputs::make_mask_from_edges(Graph& graph, size_t input) {
  const ValueId mask = graph.inputs[input];
  const Shape shape = graph.values[mask].type.shape;
  const ValueId rows = graph.values.size();
  const ValueId columns = rows + 1;
  const ValueId both = rows + 2;
  Port& port = ports_[input];
  for (const Shape& own : {Shape{shape[0], shape[1], 1}, {shape[0], 1, shape[2]}, shape})
    graph.values.push_back({port.name, {DType::kBool, own}});
  graph.nodes.insert(graph.nodes.begin(), {{port.name, Where{}, {rows, columns, rows}, {both}},
                                           {port.name, Cast{port.dtype}, {both}, {mask}}});
  port.dtype = DType::kBool;
  graph.inputs[input] = rows;
  roles_[input] = Role::kMaskRows;
  insert_after(graph, input, columns, Role::kMaskColumns);
}

void OnnxInputs::split_off_fourth_channel(Graph& graph, size_t input) {
  const ValueId whole = graph.inputs[input];
  Shape shape = graph.values[whole].type.shape;
  const int64_t axis = has_batch_axis_ ? 1 : channels_last_ ? 2 : 0;
  const std::string name = ports_[input].name;
  const auto add_value = [&](int64_t channels) {
    shape[axis] = channels;
    graph.values.push_back({name, f32(shape)});
    return graph.values.size() - 1;
  };
  const ValueId colours = add_value(3);
  const ValueId grey = add_value(3);
  const ValueId fourth = add_value(1);
  const ValueId axes = graph.add_constant(name, Tensor::list({axis}));
  graph.nodes.insert(graph.nodes.begin(),
                     {{name, Reduce{Reduce::Kind::kMax}, {grey, axes}, {fourth}},
                      {name, Concat{axis}, {colours, fourth}, {whole}}});
  graph.inputs[input] = colours;
  insert_after(graph, input, grey, Role::kFourthChannel);
}

void OnnxInputs::insert_after(Graph& graph, size_t input, ValueId value, Role role) {
  const auto next = static_cast<std::ptrdiff_t>(input) + 1;
  graph.inputs.insert(graph.inputs.begin() + next, value);
  roles_.insert(roles_.begin() + next, role);
  ports_.insert(ports_.begin() + next, Port(ports_[input]));
  if (image_ > input) ++image_;
}

void OnnxInputs::adapt(Graph& graph, bool bgr) {
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (roles_[i] == Role::kMask) make_mask_from_edges(graph, i);
    if (roles_[i] != Role::kImage) continue;
    const auto put_before = [&](Op op, TensorType type, const Tensor& constant = {}) {
      const ValueId old = std::exchange(graph.inputs[i], graph.values.size());
      graph.values.push_back({ports_[i].name, std::move(type)});
      Node node{ports_[i].name, std::move(op), {graph.inputs[i]}, {old}};
      if (constant.defined()) node.inputs.push_back(graph.add_constant(node.name, constant));
      graph.nodes.insert(graph.nodes.begin(), std::move(node));
    };
    Shape shape = graph.values[graph.inputs[i]].type.shape;
    if (ports_[i].dtype == DType::kU8) put_before(Cast{DType::kU8}, f32(shape));
    if (channels_ == 1) {
      if (ports_[i].dtype == DType::kU8) put_before(Unary{Unary::Kind::kRound}, f32(shape));
      std::array luma = {0.299F, 0.587F, 0.114F};  // As in OpenCV and Pillow.
      if (bgr) std::ranges::reverse(luma);
      const int64_t axis = std::ssize(shape) - (channels_last_ ? 1 : 3);
      shape[axis] = 3;
      put_before(Reduce{Reduce::Kind::kSum}, f32(shape), Tensor::list({axis}));
      put_before(Mul{}, f32(shape),
                 Tensor::floats(channels_last_ ? Shape{3} : Shape{3, 1, 1}, luma));
    }
    if (channels_last_ && has_batch_axis_) {
      put_before(Transpose{{0, 2, 3, 1}}, f32({shape[0], shape[3], shape[1], shape[2]}));
    }
    ports_[i].dtype = DType::kF32;
    if (channels_ == 4) split_off_fourth_channel(graph, i);
  }
  channels_ = 3;
  channels_last_ = channels_last_ && !has_batch_axis_;
}

TensorView OnnxInputs::as_images(const TensorView& input) const {
  if (has_batch_axis_) return input;
  if (!channels_last_) return {f32({1, 3, input.dim(1), input.dim(2)}), input.data};
  return {{DType::kF32, {1, 3, input.dim(0), input.dim(1)}, Layout::kChannelsLast}, input.data};
}

std::vector<WriteInput> OnnxInputs::writers(const Detector::FillImage& fill,
                                            const std::vector<Size>& sizes, Size padded) const {
  std::vector<WriteInput> writers;
  for (const Role role : roles_) {
    if (role == Role::kImage || role == Role::kFourthChannel) {
      writers.emplace_back([=, this](Queue& queue, const TensorView& input) {
        fill_images(fill, queue, as_images(input), role == Role::kFourthChannel);
      });
      continue;
    }
    writers.emplace_back([=](const TensorView& input) {
      if (role == Role::kSizes) return write_widths_and_heights(sizes, input);
      // PaddleDetection divides its boxes by these, so ones leave them in the network's pixels.
      if (role == Role::kScales) return write_widths_and_heights({sizes.size(), {1, 1}}, input);
      write_edge(sizes, padded, role == Role::kMaskRows ? &Size::height : &Size::width, input);
    });
  }
  return writers;
}

}  // namespace boxcar
