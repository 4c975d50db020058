#include "engine/models/families/yolo/filter.h"

namespace boxcar::yolo {
namespace {

int on_both_axes(const Module& conv, const char* attribute) {
  const auto [down, across] = conv.pair(attribute);
  if (down != across) conv.refuse(cat("has a ", attribute, " for each axis"));
  return down;
}

}  // namespace

bool is_batch_norm(const Module& module) {
  return module.kind() == "nn.BatchNorm2d" || module.kind() == "nn.SyncBatchNorm";
}

Filter::Filter(Module& conv) : module_(&conv), name_(conv.name()) {
  if (conv.kind() != "nn.Conv2d") conv.refuse_class();
  taps_.weight = conv.take("weight", 4);
  taps_.bias = conv.has_weight("bias") ? conv.take("bias", 1) : Tensor::zeros({channels()});
  require(taps_.bias.dim(0) == channels(), quote(name_), " has ", channels(), " filters, but ",
          taps_.bias.dim(0), " biases");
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
  taps_.normalize(norm.nn.weights, norm.name(), norm.number("eps"));
}

void Filter::add(const Filter& branch) {
  const Tensor& large = taps_.weight;
  const Tensor& small = branch.taps_.weight;
  const auto margin = [&](int axis) { return (large.dim(2 + axis) - small.dim(2 + axis)) / 2; };
  const auto is_centred = [&](int axis) {
    return margin(axis) >= 0 && small.dim(2 + axis) + 2 * margin(axis) == large.dim(2 + axis) &&
           padding_[axis] == branch.padding_[axis] + margin(axis) * dilation_;
  };
  if (small.dim(0) != channels() || small.dim(1) != large.dim(1) || branch.stride_ != stride_ ||
      branch.groups_ != groups_ || branch.dilation_ != dilation_ || !is_centred(0) ||
      !is_centred(1)) {
    branch.module_->refuse(cat("does not line up with ", quote(name_)));
  }
  taps_.add_centred(branch.taps_);
}

Filter Filter::identity() const {
  Filter same = *this;
  const int64_t depth = taps_.weight.dim(1);
  same.taps_.weight = Tensor::zeros({channels(), depth, 1, 1});
  for (int64_t k = 0; k < channels(); ++k) same.taps_.weight.as<float>()[k * depth + k % depth] = 1;
  same.taps_.bias = Tensor::zeros({channels()});
  same.padding_ = {};
  return same;
}

Filter Filter::part(std::string_view name, int64_t period, int64_t first, int64_t count) const {
  if (groups_ != 1 || count < 1 || first + count > period || channels() % period != 0)
    module_->refuse(cat("has ", channels(), " channels, which are not runs of ", period));
  Filter part = *this;
  part.name_ = cat(name_, '.', name);
  part.taps_ = taps_.filters(period, first, count);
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
  return graph.node(name_, op,
                    {x, graph.constant(name_ + ".weight", taps_.weight),
                     graph.constant(name_ + ".bias", taps_.bias)});
}

}  // namespace boxcar::yolo
