// The layers of torch.nn, and the blocks of torchvision's ResNet.

#include "engine/models/families/yolo/filter.h"

namespace boxcar::yolo {
namespace {

ValueId unchanged(Module& /*self*/, ValueId x) { return x; }

ValueId in_sequence(Module& self, ValueId x) {
  for (Module* layer : self.children()) x = (*layer)(x);
  return x;
}

template <Activation kActivation>
ValueId activation(Module& self, ValueId x) {
  return self.node(Activate{kActivation}, {x});
}

ValueId gelu(Module& self, ValueId x) {
  const Datum* form = self.find("approximate");
  if (form != nullptr && form->as_string() != "none") self.refuse("is approximated");
  return activation<Activation::kGelu>(self, x);
}

ValueId leaky_relu(Module& self, ValueId x) {
  return self.node(Unary{Unary::Kind::kLeakyRelu, self.number("negative_slope")}, {x});
}

ValueId relu6(Module& self, ValueId x) {
  return self.node(Binary{Binary::Kind::kMin},
                   {activation<Activation::kRelu>(self, x), self.floats({}, {6})});
}

ValueId prelu(Module& self, ValueId x) {
  const ValueId slopes = self.reshape(self.parameter("weight", 1), {-1, 1, 1});
  return self.node(Binary{Binary::Kind::kPRelu}, {x, slopes});
}

ValueId elu(Module& self, ValueId x) {
  const ValueId below = self.node(Binary{Binary::Kind::kMin}, {x, self.floats({}, {0})});
  const ValueId curve =
      self.node(Binary{Binary::Kind::kSub},
                {self.node(Unary{Unary::Kind::kExp}, {below}), self.floats({}, {1})});
  return self.sum(activation<Activation::kRelu>(self, x),
                  self.node(Mul{}, {curve, self.floats({}, {self.number("alpha")})}));
}

ValueId hyperbolic_tangent(Module& self, ValueId x) {
  return self.node(Unary{Unary::Kind::kTanh}, {x});
}

ValueId mish(Module& self, ValueId x) {
  const ValueId smooth = self.node(Unary{Unary::Kind::kSoftplus}, {x});
  return self.node(Mul{}, {x, hyperbolic_tangent(self, smooth)});
}

ValueId convolution(Module& self, ValueId x) { return Filter(self)(x); }

ValueId bias_or_zeros(Module& self, int64_t channels) {
  return self.has_weight("bias") ? self.parameter("bias", 1)
                                 : self.nn.graph.constant(self.name(), Tensor::zeros({channels}));
}

ValueId transposed_convolution(Module& self, ValueId x) {
  const auto square = [&](const char* attribute, int least) {
    const auto [down, across] = self.pair(attribute, least);
    if (down != across) self.refuse(cat("has a ", attribute, " for each axis"));
    return down;
  };
  if (square("dilation", 1) != 1) self.refuse("is dilated");
  const ConvTranspose op{.stride = square("stride", 1),
                         .padding = square("padding", 0),
                         .output_padding = square("output_padding", 0),
                         .groups = self.integer("groups")};
  const ValueId weight = self.parameter("weight", 4);
  return self.node(op,
                   {x, weight, bias_or_zeros(self, self.nn.graph.shape(weight)[1] * op.groups)});
}

ValueId linear(Module& self, ValueId x) {
  const ValueId weight = self.parameter("weight", 2);
  return self.node(Linear{}, {x, weight, bias_or_zeros(self, self.nn.graph.shape(weight)[0])});
}

ValueId batch_norm(Module& self, ValueId x) {
  return self.node(BatchNorm{self.number("eps")},
                   {x, self.parameter("weight", 1), self.parameter("bias", 1),
                    self.parameter("running_mean", 1), self.parameter("running_var", 1)});
}

ValueId group_norm(Module& self, ValueId x) {
  return self.node(GroupNorm{self.integer("num_groups"), self.number("eps")},
                   {x, self.parameter("weight", 1), self.parameter("bias", 1)});
}

ValueId layer_norm(Module& self, ValueId x) {
  return self.node(LayerNorm{self.number("eps")},
                   {x, self.parameter("weight", 1), self.parameter("bias", 1)});
}

ValueId pool(Module& self, ValueId x, Pool::Kind kind) {
  Pool op{.kind = kind, .ceil_mode = self.flag("ceil_mode")};
  const std::array<int, 2> dilation =
      kind == Pool::Kind::kMax ? self.pair("dilation") : std::array{1, 1};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int padding = self.pair("padding", 0)[axis];
    op.axes[axis] = {self.pair("kernel_size")[axis], self.pair("stride")[axis], dilation[axis],
                     padding, padding};
  }
  const auto& [down, across] = op.axes;
  if (kind != Pool::Kind::kMax || op.ceil_mode || down.kernel != across.kernel ||
      down.stride != across.stride || down.before != across.before || dilation[0] != dilation[1]) {
    return self.node(op, {x});
  }
  const Window window{static_cast<int>(down.stride), static_cast<int>(down.before), dilation[0]};
  return self.node(MaxPool{static_cast<int>(down.kernel), window}, {x});
}

ValueId max_pool(Module& self, ValueId x) { return pool(self, x, Pool::Kind::kMax); }

ValueId average_pool(Module& self, ValueId x) {
  if (self.find("divisor_override") != nullptr) self.refuse("has a divisor of its own");
  return pool(self, x,
              self.flag("count_include_pad") ? Pool::Kind::kMeanWithPadding : Pool::Kind::kMean);
}

ValueId adaptive_average_pool(Module& self, ValueId x) {
  if (self.pair("output_size") != std::array{1, 1}) self.refuse("gives more than one cell");
  return self.node(GlobalAveragePool{}, {x});
}

ValueId zero_pad(Module& self, ValueId x) {
  Shape sides;  // Left, right, top, bottom.
  for (const Datum& side : self.attribute("padding").as_list())
    sides.push_back(side.as_int(-kLongestSide, kLongestSide));
  if (sides.size() != 4) self.refuse("does not pad four sides");
  return self.node(Pad{}, {x, self.list({sides[2], sides[0], sides[3], sides[1]}), self.list({}),
                           self.list({2, 3})});
}

ValueId resize(Module& owner, ValueId map, const Interpolate& op, std::array<int, 2> factors) {
  const std::vector<float> scales = {1, 1, static_cast<float>(factors[0]),
                                     static_cast<float>(factors[1])};
  return owner.node(op, {map, owner.floats({4}, scales), owner.list({})});
}

Interpolate nearest() {
  return {.coordinates = Interpolate::Coordinates::kAsymmetric,
          .rounding = Interpolate::Rounding::kFloor};
}

ValueId upsample(Module& self, ValueId x) {
  const std::string& mode = self.attribute("mode").as_string();
  Interpolate op = nearest();
  if (mode == "bilinear" || mode == "bicubic") {
    op = {.mode = mode == "bilinear" ? Interpolate::Mode::kLinear : Interpolate::Mode::kCubic,
          .coordinates = self.flag("align_corners") ? Interpolate::Coordinates::kAlignCorners
                                                    : Interpolate::Coordinates::kHalfPixel};
  } else if (mode != "nearest" && mode != "nearest-exact") {  // Alike at a whole factor.
    self.refuse(cat("has the mode ", quote(mode)));
  }
  return resize(self, x, op, self.pair("scale_factor"));
}

ValueId resnet_block(Module& self, ValueId x) {
  ValueId y = self["relu"](self["bn1"](self["conv1"](x)));
  y = self["bn2"](self["conv2"](y));
  if (self.kind() == "resnet.Bottleneck") y = self["bn3"](self["conv3"](self["relu"](y)));
  const ValueId shortcut = self.has("downsample") ? self["downsample"](x) : x;
  return self["relu"](self.sum(y, shortcut));
}

}  // namespace

ValueId enlarge(Module& owner, ValueId map, int factor) {
  return resize(owner, map, nearest(), {factor, factor});
}

const std::vector<Forward>& torch_layers() {
  static const std::vector<Forward> all = {
      {"nn.Conv2d", convolution},
      {"nn.SiLU", activation<Activation::kSilu>},
      {"nn.Sequential", in_sequence},
      {"nn.Identity", unchanged},
      {"nn.AdaptiveAvgPool2d", adaptive_average_pool},
      {"nn.AvgPool2d", average_pool},
      {"nn.BatchNorm2d", batch_norm},
      {"nn.ConvTranspose2d", transposed_convolution},
      {"nn.Dropout", unchanged},
      {"nn.Dropout2d", unchanged},
      {"nn.ELU", elu},
      {"nn.GELU", gelu},
      {"nn.GroupNorm", group_norm},
      {"nn.Hardsigmoid", activation<Activation::kHardSigmoid>},
      {"nn.Hardswish", activation<Activation::kHardSwish>},
      {"nn.LayerNorm", layer_norm},
      {"nn.LeakyReLU", leaky_relu},
      {"nn.Linear", linear},
      {"nn.MaxPool2d", max_pool},
      {"nn.Mish", mish},
      {"nn.NonDynamicallyQuantizableLinear", linear},
      {"nn.PReLU", prelu},
      {"nn.ReLU", activation<Activation::kRelu>},
      {"nn.ReLU6", relu6},
      {"nn.Sigmoid", activation<Activation::kSigmoid>},
      {"nn.SyncBatchNorm", batch_norm},
      {"nn.Tanh", hyperbolic_tangent},
      {"nn.Upsample", upsample},
      {"nn.ZeroPad2d", zero_pad},
      {"DWConvTranspose2d", transposed_convolution},
      {"Silence", unchanged},
      {"resnet.BasicBlock", resnet_block},
      {"resnet.Bottleneck", resnet_block},
  };
  return all;
}

}  // namespace boxcar::yolo
