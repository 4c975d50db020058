#include "engine/backends/cuda/layer.h"

#include <algorithm>

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/precision.h"
#include "engine/backends/cuda/steps.h"
#include "engine/backends/layouts.h"
#include "engine/base/arithmetic.h"

namespace boxcar::cuda {
namespace {

/// The tensor cores take channels in eights.
constexpr int64_t kChannelMultiple = 8;

bool libraries_have(Activation activation) {
  return activation == Activation::kNone || activation == Activation::kRelu;
}

/// Whether each window is one run of memory, and each input is in one window.
bool is_one_product(const Conv& op, const Shape& x, const Shape& filter) {
  if (filter.size() == 2) return true;
  const bool pointwise = filter[2] == 1 && filter[3] == 1 && op.window.stride == 1;
  const bool covers_all = filter[2] == x[2] && filter[3] == x[3];
  return op.groups == 1 && op.window.pad == 0 && (pointwise || covers_all);
}

// A row-major matrix is its own transpose in column-major, so y = x W^T becomes y^T = W x^T.
Product as_product(const TensorType& x, const TensorType& weight, const TensorType& y) {
  const int64_t filters = weight.shape[0];
  const int64_t depth = weight.elements() / filters;
  const int64_t rows = y.elements() / filters;
  return {.a = {weight.precision, depth, filters, depth},
          .b = {x.precision, depth, rows, depth},
          .d = {y.precision, filters, rows, filters},
          .transpose_a = true};
}

Convolution as_convolution(const Window& window, const TensorType& x, const TensorType& weight,
                           const TensorType& y) {
  const auto axes = [](const TensorType& type) {
    Convolution::Axes all{};
    std::ranges::copy(type.shape, all.extents.begin());
    std::ranges::copy(type.strides(), all.strides.begin());
    return all;
  };
  return {x.precision, axes(x), axes(weight), axes(y), window.pad, window.stride, window.dilation};
}

}  // namespace

Layer::Layer(const Conv& op, const Site& site, size_t weight, Precision result)
    : op_(op),
      precision_(multiplies_narrow(site.input(weight)) ? site.precision : Precision::kF32) {
  if (const Tensor& given = site.input(weight).constant; given.defined()) {
    const Shape filter = given.shape();
    const bool has_residual = is_any_of<Conv>(site.node.op) && site.node.inputs.size() > kResidual;
    depthwise_ = op.groups > 1 && filter[0] == op.groups && filter[1] == 1 && !has_residual;
    const Shape read_as = depthwise_ ? Shape{1, filter[0], filter[2], filter[3]} : filter;
    weight_ = pack(site, weight, weight_for_library(f32(read_as), filter), read_as);
  }
  if (const Tensor& given = site.input(weight + 1).constant; given.defined()) {
    TensorType type = given.type;
    // The libraries want it as narrow as the result. Our own kernels take it whole.
    if (precision_ != Precision::kF32 && !depthwise_ && libraries_have(op.activation))
      type.precision = result;
    bias_ = pack(site, weight + 1, type, type.shape);
  }
}

TensorType Layer::for_library(TensorType type, const Shape& filter) const {
  type.precision = precision_;
  type.layout = filter.size() == 4 ? Layout::kChannelsLast : Layout::kPlain;
  // Such as a stem's three.
  if (precision_ != Precision::kF32 && op_.groups == 1 && filter.size() == 4 &&
      filter[2] * filter[3] > 1) {
    type.shape[1] = round_up(type.shape[1], kChannelMultiple);
  }
  return type;
}

TensorType Layer::weight_for_library(TensorType type, const Shape& filter) const {
  // Such as a head's, for 91 classes.
  if (precision_ != Precision::kF32 && op_.groups == 1)
    type.shape[0] = round_up(type.shape[0], kChannelMultiple);
  return for_library(std::move(type), filter);
}

Layer::Packed Layer::pack(const Site& site, size_t input, const TensorType& type,
                          const Shape& read_as) {
  return *site.weights.packed(site.node.inputs[input], to_string(type), [&](const Tensor& given) {
    Packed packed{type, site.queue.stream().gpu().allocate(type.bytes())};
    const Buffer plain = site.queue.place(given);
    site.queue.convert({f32(read_as), plain.data()}, {type, packed.memory.data()});
    return packed;
  });
}

Step Layer::operator()(const Signature& signature) const {
  const TensorType& y = signature.outputs[0];
  const Shape filter = signature.inputs[kWeight].shape;
  Types given = signature.inputs;
  if (weight_) given[kWeight] = weight_->type;
  if (bias_) given[kBias] = bias_->type;

  Signature wanted{given, signature.outputs};
  Types& in = wanted.inputs;
  in[kInput] = depthwise_ ? as_map(in[kInput]) : for_library(in[kInput], filter);
  in[kWeight] = weight_for_library(in[kWeight], filter);
  if (in.size() > kResidual) in[kResidual].layout = y.layout;

  const auto run_depthwise = [op = op_](const Operands& io) {
    enqueue_depthwise(op, io, CudaQueue::of(io).stream());
  };
  Step step = converting(given, in,
                         depthwise_ ? Step{"cuda:depthwise", run_depthwise} : library_step(wanted));
  step.run = [run = std::move(step.run), weight = weight_, bias = bias_](Operands io) {
    if (weight) io.inputs[kWeight] = {weight->type, weight->memory.data()};
    if (bias) io.inputs[kBias] = {bias->type, bias->memory.data()};
    run(io);
  };
  return step;
}

Step Layer::library_step(const Signature& signature) const {
  const Types& in = signature.inputs;
  const TensorType& y = signature.outputs[0];
  const bool product = is_one_product(op_, in[kInput].shape, in[kWeight].shape);
  Step step{product ? "cublaslt" : "cudnn"};

  // Sums pass through scratch if they have spare channels, or if they are cuDNN's, which have its
  // input's precision, and are to be whole.
  TensorType sums = y;
  (in[kWeight].rank() == 4 ? sums.shape[1] : sums.shape.back()) = in[kWeight].shape[0];
  if (!product) sums.precision = precision_;
  if (sums != y) add_scratch(step, sums.bytes());

  const Activation activation = op_.activation;
  const bool has_residual = in.size() > kResidual;
  const bool fusable = sums == y && in[kBias].precision == y.precision &&
                       (!has_residual || in[kResidual] == y) && libraries_have(activation);
  const auto with_library = [&](auto problem, auto library) {
    step.run = [=](const Operands& io) {
      CudaQueue& queue = CudaQueue::of(io);
      const auto attempt = [&](Epilogue epilogue, Addresses addresses) {
        auto asked = problem;
        asked.epilogue = epilogue;
        addresses.weights = io.inputs[kWeight].data;
        addresses.input = io.inputs[kInput].data;
        return (queue.*library)().enqueue(asked, addresses);
      };
      const TensorView& result = io.outputs[0];
      const TensorView& bias = io.inputs[kBias];
      const TensorView residual = has_residual ? io.inputs[kResidual] : TensorView();
      if (fusable &&
          attempt({has_residual, true, activation == Activation::kRelu},
                  {.residual = residual.data, .bias = bias.data, .result = result.data})) {
        return;
      }
      const TensorView plain{sums, sums == result.type ? result.data : io.scratch};
      attempt({}, {.result = plain.data});
      enqueue(LayerEnd{plain, bias, residual, activation, result}, queue.stream());
    };
  };
  if (product) {
    with_library(as_product(in[kInput], in[kWeight], sums), &CudaQueue::multiplier);
  } else {
    with_library(as_convolution(op_.window, in[kInput], in[kWeight], sums), &CudaQueue::convolver);
  }
  return step;
}

}  // namespace boxcar::cuda
