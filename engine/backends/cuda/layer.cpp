#include "engine/backends/cuda/layer.h"

#include <algorithm>

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/library_calls.h"
#include "engine/backends/cuda/precision.h"
#include "engine/backends/cuda/steps.h"
#include "engine/backends/layouts.h"
#include "engine/base/arithmetic.h"
#include "engine/base/text.h"

namespace boxcar::cuda {
namespace {

/// The tensor cores take channels in eights.
constexpr int64_t kChannelMultiple = 8;

bool libraries_have(const Conv& op) {
  return op.activation == Activation::kNone ||
         (op.activation == Activation::kRelu && !op.adds_last);
}

DenseSize size_of(const Signature& signature) {
  const TensorType& weight = signature.inputs[kWeight];
  const TensorType& y = signature.outputs[0];
  const int64_t filters = weight.rank() == 4 ? y.shape[1] : y.shape.back();
  return {y.elements() / filters, filters, weight.elements() / weight.shape[0], weight.precision};
}

LayerEnd end_of(const Conv& op, const Operands& io) {
  return {io.inputs[kBias], io.inputs.size() > kResidual ? io.inputs[kResidual] : TensorView(),
          op.activation, op.adds_last, io.outputs[0]};
}

/// Our kernels take a map that is some of the channels of another.
bool takes_some_channels(const Part& part) {
  const TensorType& type = part.view.type;
  if (type.layout != Layout::kChannelsLast ||
      (!part.is_output && part.index != kInput && part.index != kResidual)) {
    return false;
  }
  TensorType wider = type;
  wider.shape[1] = part.view.part_strides[3];
  return wider.strides() == part.view.part_strides &&
         wider.shape[1] * type.element_bytes() % kDenseAlignment == 0;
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

Layer::Layer(const Conv& op, const Site& site, size_t weight)
    : op_(op), gpu_(&site.queue.stream().gpu()), precision_(site.precision) {
  const Value& given = site.input(weight);
  if (given.constant.defined()) {
    const Shape& filter = given.type.shape;
    depthwise_ = op.groups > 1 && filter[0] == op.groups && filter[1] == 1;
  }
  // A depthwise layer waits on its input's bytes, so whole weights cost it nothing.
  if (depthwise_ || !multiplies_narrow(given) ||
      (weight == kWeight && reads_pixels(site.graph, site.node)))
    precision_ = Precision::kF32;
  if (given.constant.defined()) {
    const Shape filter = given.type.shape;
    const Shape read_as = depthwise_ ? Shape{1, filter[0], filter[2], filter[3]} : filter;
    weight_ = pack(site, weight, weight_for_kernels(f32(read_as), filter), read_as);
  }
  if (!site.input(weight + 1).constant.defined()) return;
  TensorType type = site.input(weight + 1).type;
  bias_ = pack(site, weight + 1, type, type.shape);
  if (precision_ == Precision::kF32 || !libraries_have(op)) return;
  type.precision = precision_;
  narrow_bias_ = {type, gpu_->allocate(type.bytes())};
  site.queue.convert(bias_->view(), narrow_bias_->view());
}

TensorType Layer::for_kernels(TensorType type, const Shape& filter) const {
  type.precision = precision_;
  type.layout = filter.size() == 4 ? Layout::kChannelsLast : Layout::kPlain;
  // Such as a stem's three.
  if (op_.groups == 1 && filter.size() == 4 && filter[2] * filter[3] > 1)
    type.shape[1] =
        round_up(type.shape[1], kDenseAlignment / static_cast<int64_t>(type.element_bytes()));
  return type;
}

TensorType Layer::weight_for_kernels(TensorType type, const Shape& filter) const {
  // Such as a head's, for 91 classes.
  if (precision_ != Precision::kF32 && op_.groups == 1)
    type.shape[0] = round_up(type.shape[0], kChannelMultiple);
  return for_kernels(std::move(type), filter);
}

Layer::Packed Layer::pack(const Site& site, size_t input, const TensorType& type,
                          const Shape& read_as) {
  return *site.weights.packed(site.node.inputs[input], to_string(type), [&](const Tensor& given) {
    Packed packed{type, site.queue.stream().gpu().allocate(type.bytes())};
    const Buffer plain = site.queue.place(given);
    site.queue.convert({f32(read_as), plain.data()}, packed.view());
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
  in[kInput] = depthwise_ ? as_map(in[kInput]) : for_kernels(in[kInput], filter);
  in[kWeight] = weight_for_kernels(in[kWeight], filter);
  if (in.size() > kResidual) in[kResidual].layout = y.layout;

  Step step = depthwise_step();
  if (!depthwise_) {
    const std::optional<Step> dense = dense_step(wanted);
    const bool ours = dense && !(libraries_fuse(wanted) && suits_library(size_of(wanted), *gpu_));
    step = ours ? *dense : library_step(wanted, dense);
  }
  step = converting(given, in, std::move(step));
  step.run = [run = std::move(step.run), weight = weight_, bias = bias_](Operands io) {
    if (weight) io.inputs[kWeight] = weight->view();
    if (bias) io.inputs[kBias] = bias->view();
    run(io);
  };
  return step;
}

Step Layer::depthwise_step() const {
  const auto run = [op = op_](const Operands& io) {
    enqueue_depthwise(op.window, io.inputs[kInput], io.inputs[kWeight], end_of(op, io),
                      CudaQueue::of(io).stream());
  };
  return {.kernel = "cuda:depthwise", .run = run, .takes_part = takes_some_channels};
}

std::optional<Step> Layer::dense_step(const Signature& signature) const {
  const TensorType& weight = signature.inputs[kWeight];
  if (op_.groups > 1 || weight.shape[1] == 0 ||
      weight.shape[1] * weight.element_bytes() % kDenseAlignment != 0)
    return std::nullopt;
  const bool on_tensor_cores = precision_ != Precision::kF32 || splits_float32(*gpu_);
  const DenseTile tile = tile_for(size_of(signature), *gpu_);
  const auto run = [=, op = op_](const Operands& io) {
    enqueue(DenseLayer{io.inputs[kInput], io.inputs[kWeight], op.window, end_of(op, io), tile,
                       on_tensor_cores},
            CudaQueue::of(io).stream());
  };
  return Step{.kernel = cat("cuda:dense", tile.pixels, 'x', tile.filters,
                            on_tensor_cores ? ":tensor-cores" : ""),
              .run = run,
              .takes_part = takes_some_channels};
}

bool Layer::libraries_fuse(const Signature& signature) const {
  const Types& in = signature.inputs;
  const TensorType& y = signature.outputs[0];
  const bool product = is_one_product(op_, in[kInput].shape, in[kWeight].shape);
  const bool has_bias = y.precision == in[kBias].precision || narrow_bias_;
  return libraries_have(op_) && has_bias && in[kWeight].shape[0] == size_of(signature).filters &&
         (y.precision == precision_ || (product && y.precision == Precision::kF32)) &&
         (in.size() <= kResidual || in[kResidual] == y);
}

Step Layer::library_step(const Signature& signature, const std::optional<Step>& dense) const {
  const Types& in = signature.inputs;
  const TensorType& y = signature.outputs[0];
  const bool product = is_one_product(op_, in[kInput].shape, in[kWeight].shape);
  Step step{product ? "cublaslt" : "cudnn"};

  // Sums pass through scratch if they have spare channels, or a precision that the result has not.
  // cuDNN's have its input's, and cuBLASLt's may also be whole.
  TensorType sums = y;
  (in[kWeight].rank() == 4 ? sums.shape[1] : sums.shape.back()) = in[kWeight].shape[0];
  if (!product || y.precision != Precision::kF32) sums.precision = precision_;
  if (sums != y) add_scratch(step, sums.bytes());

  const bool fuses = libraries_fuse(signature);
  const std::optional<Packed> other_bias =
      y.precision != in[kBias].precision ? narrow_bias_ : std::nullopt;
  const auto with_library = [&, op = op_, gpu = gpu_](const auto& plain) {
    auto fused = plain;
    fused.epilogue = {in.size() > kResidual, true, op.activation == Activation::kRelu};
    step.set_up = [=] {
      if (!(fuses && plan_call(*gpu, fused)) && !dense) plan_call(*gpu, plain);
    };
    step.run = [=](const Operands& io) {
      CudaQueue& queue = CudaQueue::of(io);
      const LayerEnd end = end_of(op, io);
      const Addresses all{io.inputs[kWeight].data, io.inputs[kInput].data, end.residual.data,
                          other_bias ? other_bias->memory.data() : end.bias.data, end.result.data};
      if (fuses && enqueue_call(queue.libraries(), fused, all)) return;
      if (dense) return dense->run(io);
      const TensorView made{sums, sums == end.result.type ? end.result.data : io.scratch};
      enqueue_call(queue.libraries(), plain, {all.weights, all.input, nullptr, nullptr, made.data});
      enqueue(end, made, queue.stream());
    };
  };
  product ? with_library(as_product(in[kInput], in[kWeight], sums))
          : with_library(as_convolution(op_.window, in[kInput], in[kWeight], sums));
  return step;
}

}  // namespace boxcar::cuda
