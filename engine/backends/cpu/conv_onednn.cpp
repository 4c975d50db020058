#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <utility>
#include <vector>

#include "engine/backends/cpu/conv.h"
#include "engine/base/error.h"

// The one adapter to oneDNN, 2.6 or 3. It does grouped convolutions on AVX2 and AVX-512.

namespace boxcar::cpu {
namespace {

using Descriptor = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;
using Convolution = dnnl::convolution_forward;

Descriptor describe(const Shape& shape, Format format) {
  return {dnnl::memory::dims(shape.begin(), shape.end()), dnnl::memory::data_type::f32, format};
}

template <class Work>
auto translating_errors(const Work& work) {
  try {
    return work();
  } catch (const dnnl::error& error) {
    fail(error.status == dnnl_out_of_memory ? Code::kResourceExhausted : Code::kInternal,
         "oneDNN: ", error.what());
  }
}

/// A layer's weights, in each layout that oneDNN has asked for. Thread-safe.
class Weights {
 public:
  /// oneDNN has fast kernels only for groups that fill a vector, so narrower ones are joined, with
  /// zeros between them.
  Weights(const Tensor& weight, int64_t groups, int64_t lanes) {
    const int64_t filters = weight.dim(0) / groups;
    const int64_t filter_size = weight.type.elements() / weight.dim(0);
    int64_t joined = 1;
    while (joined * std::min(filters, weight.dim(1)) < lanes && groups % (2 * joined) == 0) {
      joined *= 2;
    }
    plain_ = Tensor::zeros(
        {groups / joined, filters * joined, weight.dim(1) * joined, weight.dim(2), weight.dim(3)});
    for (int64_t k = 0; k < weight.dim(0); ++k) {
      std::copy_n(weight.as<float>() + k * filter_size, filter_size,
                  plain_.as<float>() + (k * joined + k / filters % joined) * filter_size);
    }
  }

  const Shape& shape() const { return plain_.shape(); }
  const dnnl::engine& engine() const { return engine_; }

  dnnl::memory in_layout(const Descriptor& layout) const {
    const std::lock_guard lock(mutex_);
    for (const dnnl::memory& packed : packed_) {
      if (packed.get_desc() == layout) return packed;
    }
    dnnl::memory from(describe(shape(), Format::goihw), engine_, plain_.data);
    dnnl::memory to(layout, engine_);
    dnnl::stream stream(engine_);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return packed_.emplace_back(to);
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  Tensor plain_;
  mutable std::mutex mutex_;
  mutable std::vector<dnnl::memory> packed_;
};

Convolution::primitive_desc choose(const Window& window, const Signature& signature,
                                   const Weights& weights) {
  dnnl::primitive_attr attributes;
  // With its own scratchpad, a primitive could not be run by two workers at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto both = [](int value) { return dnnl::memory::dims{value, value}; };
  const auto create = [&](const auto&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return Convolution::primitive_desc(weights.engine(), arguments..., attributes);
#else
    return Convolution::primitive_desc({arguments...}, attributes, weights.engine());
#endif
  };
  return create(dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
                describe(signature.inputs[kInput].shape, Format::nhwc),
                describe(weights.shape(), Format::any),
                describe(signature.inputs[kBias].shape, Format::x),
                describe(signature.outputs[0].shape, Format::nhwc), both(window.stride),
                both(window.dilation - 1), both(window.pad), both(window.pad));
}

void finish_pixels(Activation activation, const simd::RowLoops& loops, const Operands& io) {
  const Residual residual(io);
  const int64_t channels = io.outputs[0].dim(1);
  parallel_ranges(io.live_elements() / channels, kPieceFloats / channels,
                  [&](int64_t first, int64_t end) {
                    for (int64_t pixel = first; pixel < end; ++pixel) {
                      float* y = io.outputs[0].as<float>() + pixel * channels;
                      if (const float* term = residual(pixel)) loops.add(y, term, channels, y);
                      loops.activate(activation, y, channels, y);
                    }
                  });
}

Step prepare(const Conv& op, const Signature& signature, const Weights& weights,
             const simd::RowLoops& loops) {
  const ThreadScope scope(signature.threads);  // A primitive is tied to this count.
  const Convolution::primitive_desc chosen = choose(op.window, signature, weights);
  const auto run = [op, loops, chosen, convolution = Convolution(chosen), engine = weights.engine(),
                    packed = weights.in_layout(chosen.weights_desc())](const Operands& io) {
    translating_errors([&] {
      dnnl::stream stream(engine);
      convolution.execute(stream,
                          {{DNNL_ARG_SRC, {chosen.src_desc(), engine, io.inputs[kInput].data}},
                           {DNNL_ARG_WEIGHTS, packed},
                           {DNNL_ARG_BIAS, {chosen.bias_desc(), engine, io.inputs[kBias].data}},
                           {DNNL_ARG_DST, {chosen.dst_desc(), engine, io.outputs[0].data}},
                           {DNNL_ARG_SCRATCHPAD, {chosen.scratchpad_desc(), engine, io.scratch}}});
      stream.wait();
    });
    finish_pixels(op.activation, loops, io);
  };
  return {cat("onednn:", chosen.impl_info_str()), run, chosen.scratchpad_desc().get_size()};
}

}  // namespace

Kernel make_onednn_conv(const Conv& op, const Site& site) {
  const auto weights = site.weights.packed(
      site.node.inputs[kWeight], cat("onednn", op.groups), [&](const Tensor& weight) {
        return translating_errors([&] {
          return std::make_unique<Weights>(weight, op.groups,
                                           std::max<int64_t>(site.loops.gemm.lanes, 8));
        });
      });
  return [op, weights, loops = site.loops.rows](const Signature& signature) {
    return translating_errors([&] { return prepare(op, signature, **weights, loops); });
  };
}

}  // namespace boxcar::cpu
