#include "engine/models/families/yolo/filter.h"

#include <algorithm>
#include <cmath>

namespace boxcar::yolo {
namespace {

int on_both_axes(const Module& conv, const char* attribute) {
  const auto [down, across] = conv.pair(attribute);
  if (down != across) conv.refuse(cat("has a ", attribute, " for each axis"));
  return down;
}

/// The weights may be shared with another copy of the checkpoint, so none is changed in place.
Tensor copy_of(const Tensor& tensor) {
  return Tensor::floats(tensor.shape(), tensor.values<const float>());
}

}  // namespace

bool is_batch_norm(const Module& module) {
  return module.kind() == "nn.BatchNorm2d" || module.kind() == "nn.SyncBatchNorm";
}

Filter::Filter(Module& conv) : module_(&conv), name_(conv.name()) {
  if (conv.kind() != "nn.Conv2d") conv.refuse_class();
  weight_ = conv.take("weight", 4);
  bias_ = conv.has_weight("bias") ? conv.take("bias", 1) : Tensor::zeros({channels()});
  require(bias_.dim(0) == channels(), quote(name_), " has ", channels(), " filters, but ",
          bias_.dim(0), " biases");
  stride_ = on_both_axes(conv, "stride");
  dilation_ = on_both_axes(conv, "dilation");
  groups_ = conv.integer("groups");
  padding_ = conv.pair("padding", 0);
  if (const Datum* mode = conv.find("padding_mode");
      mode != nullptr && mode->as_string() != "zeros")
    conv.refuse("pads with something other than zeros");
}

Filter Filter::of_block(Module& block) {
  if (block.kind() != "Conv" && block.kind() != "DWConv") block.refuse_class();
  Filter filter(block["conv"]);
  if (block.has("bn")) filter.normalize(block["bn"]);
  return filter;
}

void Filter::normalize(Module& norm) {
  if (!is_batch_norm(norm)) norm.refuse("stands where the stock block has a batch norm");
  const auto take = [&](const char* name) {
    Tensor numbers = norm.take(name, 1);
    require(numbers.dim(0) == channels(), quote(norm.name()), " has ", numbers.dim(0),
            " channels, and the convolution before it ", channels());
    return numbers;
  };
  const Tensor gain = take("weight");
  const Tensor shift = take("bias");
  const Tensor mean = take("running_mean");
  const Tensor variance = take("running_var");
  const float epsilon = norm.number("eps");
  weight_ = copy_of(weight_);
  bias_ = copy_of(bias_);
  const int64_t taps = weight_.type.elements() / channels();
  for (int64_t k = 0; k < channels(); ++k) {
    const float spread = variance.as<float>()[k] + epsilon;
    require(spread > 0, quote(norm.name()), ": channel ", k, " has a negative running variance");
    const float scale = gain.as<float>()[k] / std::sqrt(spread);
    for (float& tap : weight_.values<float>().subspan(k * taps, taps)) tap *= scale;
    float& bias = bias_.as<float>()[k];
    bias = (bias - mean.as<float>()[k]) * scale + shift.as<float>()[k];
  }
}

void Filter::add(const Filter& branch) {
  const Tensor& small = branch.weight_;
  const auto margin = [&](int axis) { return (weight_.dim(2 + axis) - small.dim(2 + axis)) / 2; };
  const auto is_centred = [&](int axis) {
    return margin(axis) >= 0 && small.dim(2 + axis) + 2 * margin(axis) == weight_.dim(2 + axis) &&
           padding_[axis] == branch.padding_[axis] + margin(axis) * dilation_;
  };
  if (small.dim(0) != channels() || small.dim(1) != weight_.dim(1) || branch.stride_ != stride_ ||
      branch.groups_ != groups_ || branch.dilation_ != dilation_ || !is_centred(0) ||
      !is_centred(1)) {
    branch.module_->refuse(cat("does not line up with ", quote(name_)));
  }
  weight_ = copy_of(weight_);
  bias_ = copy_of(bias_);
  const float* next = small.as<float>();
  for (int64_t plane = 0; plane < channels() * weight_.dim(1); ++plane) {
    for (int64_t y = 0; y < small.dim(2); ++y) {
      float* row = weight_.as<float>() + (plane * weight_.dim(2) + margin(0) + y) * weight_.dim(3) +
                   margin(1);
      for (int64_t x = 0; x < small.dim(3); ++x) row[x] += *next++;
    }
  }
  for (int64_t k = 0; k < channels(); ++k) bias_.as<float>()[k] += branch.bias_.as<float>()[k];
}

Filter Filter::identity() const {
  Filter same = *this;
  const int64_t depth = weight_.dim(1);
  same.weight_ = Tensor::zeros({channels(), depth, 1, 1});
  for (int64_t k = 0; k < channels(); ++k) same.weight_.as<float>()[k * depth + k % depth] = 1;
  same.bias_ = Tensor::zeros({channels()});
  same.padding_ = {};
  return same;
}

Filter Filter::part(std::string_view name, int64_t period, int64_t first, int64_t count) const {
  if (groups_ != 1 || count < 1 || first + count > period || channels() % period != 0)
    module_->refuse(cat("has ", channels(), " channels, which are not runs of ", period));
  Filter part = *this;
  part.name_ = cat(name_, '.', name);
  Shape shape = weight_.shape();
  shape[0] = channels() / period * count;
  part.weight_ = Tensor(f32(shape));
  part.bias_ = Tensor(f32({shape[0]}));
  const int64_t taps = weight_.type.elements() / channels();
  for (int64_t run = 0; run < channels() / period; ++run) {
    const int64_t from = run * period + first;
    std::copy_n(weight_.as<float>() + from * taps, count * taps,
                part.weight_.as<float>() + run * count * taps);
    std::copy_n(bias_.as<float>() + from, count, part.bias_.as<float>() + run * count);
  }
  return part;
}

ValueId Filter::operator()(ValueId x) const {
  Module& conv = *module_;
  const auto [down, across] = padding_;
  if (down != across) {
    x = conv.node(Pad{},
                  {x, conv.list({down, across, down, across}), conv.list({}), conv.list({2, 3})});
  }
  GraphBuilder& graph = conv.nn.graph;
  const Conv op{{stride_, down == across ? down : 0, dilation_}, groups_};
  return graph.node(
      name_, op,
      {x, graph.constant(name_ + ".weight", weight_), graph.constant(name_ + ".bias", bias_)});
}

}  // namespace boxcar::yolo
