#include "engine/backends/cuda/kernels/ending.cuh"

namespace boxcar::cuda {
namespace {

/// Over the first output, with the first inputs broadcast to it.
Indexer broadcasting(const Operands& io, size_t inputs) {
  const TensorView& y = io.outputs[0];
  const auto strides = [&](size_t i) {
    return i < inputs ? broadcast_strides(io.inputs[i], y.shape()) : Shape(y.shape().size());
  };
  return {y.shape(), {y.strides(), strides(0), strides(1), strides(2)}};
}

struct CopyJob {
  Indexer indexer;
  Data to;
  Data from;
};

template <class T>
struct CopyOne : CopyJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index);
    to.set(at.in[0], from.get<T>(at.in[1]));
  }
};

struct CopyPack : CopyJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index * kPack);
    to.set_pack(at.in[0], from.pack<kPack>(at.in[1]));
  }
};

struct ActivateJob : CopyJob {
  Activation activation;
};

template <int kCount>
struct ActivatePack : ActivateJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index * kCount);
    Pack<kCount> values = from.pack<kCount>(at.in[1]);
    activate_all(activation, values);
    to.set_pack(at.in[0], values);
  }
};

struct PairJob {
  explicit PairJob(const Operands& io)
      : indexer(broadcasting(io, 2)), y(io.outputs[0]), a(io.inputs[0]), b(io.inputs[1]) {}

  Indexer indexer;
  Data y;
  Data a;
  Data b;
};

template <class T>
__device__ T combine(Binary::Kind kind, T a, T b, Fault* fault) {
  using Kind = Binary::Kind;
  if (std::is_integral_v<T> && b == 0 &&
      (kind == Kind::kDiv || kind == Kind::kMod || kind == Kind::kFmod)) {
    *fault = Fault::kDivision;
    return 0;
  }
  switch (kind) {
    case Kind::kAdd:
      return host::add(a, b);
    case Kind::kSub:
      return host::subtract(a, b);
    case Kind::kMul:
      return host::multiply(a, b);
    case Kind::kDiv:
      return host::divide(a, b);
    case Kind::kPow:
      return host::power(a, b);
    case Kind::kMin:
      return host::smaller(a, b);
    case Kind::kMax:
      return host::larger(a, b);
    case Kind::kPRelu:
      return host::leaky(a, b);
    default:
      return host::remainder_of(a, b, kind == Kind::kMod);
  }
}

template <class T>
struct CombineOne : PairJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index);
    y.set(at.in[0], combine(kind, a.get<T>(at.in[1]), b.get<T>(at.in[2]), fault));
  }

  Binary::Kind kind;
  Fault* fault;
};

/// Sums and products of floats, which are most of the elementwise work.
struct CombinePack : PairJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index * kPack);
    Pack<kPack> result = a.pack<kPack>(at.in[1]);
    const Pack<kPack> other = b.pack<kPack>(at.in[2]);
    for (int i = 0; i < kPack; ++i) {
      result.of[i] = adds ? result.of[i] + other.of[i] : result.of[i] * other.of[i];
    }
    y.set_pack(at.in[0], result);
  }

  bool adds;
};

template <class T>
struct CompareOne : PairJob {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index);
    y.set(at.in[0], outcomes(a.get<T>(at.in[1]), b.get<T>(at.in[2])));
  }

  host::Outcomes outcomes;
};

template <class T>
struct ChooseOne {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index);
    y.set(at.in[0], condition[at.in[1]] != 0 ? a.get<T>(at.in[2]) : b.get<T>(at.in[3]));
  }

  Indexer indexer;
  Data y;
  const uint8_t* condition;
  Data a;
  Data b;
};

template <class T>
struct ApplyOne {
  __device__ void operator()(int i) const { y.set(i, host::apply(op, x.get<T>(i))); }

  Unary op;
  Data y;
  Data x;
};

template <class T>
struct CountOne {
  __device__ void operator()(int i) const {
    y.set(i, host::add(start, host::multiply(static_cast<T>(i), delta)));
  }

  Data y;
  T start;
  T delta;
};

struct NormalizeOne {
  __device__ void operator()(int index) const {
    const Indexer::Offsets at = indexer(index);
    const int c = at.in[2];
    const float factor = scale.real(c) / sqrtf(variance.real(c) + epsilon);
    y.set_real(at.in[0], (x.real(at.in[1]) - mean.real(c)) * factor + bias.real(c));
  }

  Indexer indexer;
  Data y;
  Data x;
  Data scale;
  Data bias;
  Data mean;
  Data variance;
  float epsilon;
};

}  // namespace

void copy(const host::Block& from, const host::Block& to, Stream& stream) {
  if (from.data == to.data || element_count(to.shape) == 0) return;
  const CopyJob job{
      {to.shape, {to.strides, from.strides}}, {to.data, to.element}, {from.data, from.element}};
  const Indexer& indexer = job.indexer;
  if (from.element.dtype == DType::kF32 && to.element.dtype == DType::kF32 &&
      indexer.walks_packs(0, job.to) && indexer.walks_packs(1, job.from)) {
    return for_each(stream, indexer.count / kPack, CopyPack{job});
  }
  visit_number(from.element.dtype,
               [&](auto zero) { for_each(stream, indexer.count, CopyOne<decltype(zero)>{job}); });
}

void enqueue(const Activate& op, const Operands& io, Stream& stream) {
  const ActivateJob job{{broadcasting(io, 1), io.outputs[0], io.inputs[0]}, op.activation};
  const bool packs = job.indexer.walks_packs(0, job.to) && job.indexer.walks_packs(1, job.from);
  for_each_pack<ActivatePack>(stream, job.indexer.count, packs, job);
}

void enqueue(const Cast& /*op*/, const Operands& io, Stream& stream) {
  copy(host::Block(io.inputs[0]), host::Block(io.outputs[0]), stream);
}

void enqueue(const Binary& op, const Operands& io, Stream& stream) {
  const PairJob job(io);
  const Indexer& indexer = job.indexer;
  const DType dtype = io.outputs[0].type.dtype;
  const bool adds = op.kind == Binary::Kind::kAdd;
  if (dtype == DType::kF32 && (adds || op.kind == Binary::Kind::kMul) &&
      indexer.walks_packs(0, job.y) && indexer.walks_packs(1, job.a) &&
      indexer.walks_packs(2, job.b)) {
    return for_each(stream, indexer.count / kPack, CombinePack{job, adds});
  }
  visit_number(dtype, [&](auto zero) {
    for_each(stream, indexer.count, CombineOne<decltype(zero)>{job, op.kind, stream.fault()});
  });
}

void enqueue(const Add& /*op*/, const Operands& io, Stream& stream) {
  enqueue(Binary{Binary::Kind::kAdd}, io, stream);
}

void enqueue(const Mul& /*op*/, const Operands& io, Stream& stream) {
  enqueue(Binary{Binary::Kind::kMul}, io, stream);
}

void enqueue(const Compare& op, const Operands& io, Stream& stream) {
  const PairJob job(io);
  visit_number(io.inputs[0].type.dtype, [&](auto zero) {
    for_each(stream, job.indexer.count, CompareOne<decltype(zero)>{job, host::Outcomes(op.kind)});
  });
}

void enqueue(const Where& /*op*/, const Operands& io, Stream& stream) {
  const Indexer indexer = broadcasting(io, 3);
  visit_number(io.outputs[0].type.dtype, [&](auto zero) {
    for_each(stream, indexer.count,
             ChooseOne<decltype(zero)>{indexer, io.outputs[0], io.inputs[0].as<uint8_t>(),
                                       io.inputs[1], io.inputs[2]});
  });
}

void enqueue(const Unary& op, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  visit_number(y.type.dtype, [&](auto zero) {
    for_each(stream, y.type.elements(), ApplyOne<decltype(zero)>{op, y, io.inputs[0]});
  });
}

void enqueue(const Range& /*op*/, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  visit_number(y.type.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto scalar = [&](size_t i) {
      return std::is_integral_v<T> ? static_cast<T>(integer_of(io.inputs[i]))
                                   : static_cast<T>(number_of(io.inputs[i]));
    };
    for_each(stream, y.type.elements(), CountOne<T>{y, scalar(0), scalar(2)});
  });
}

void enqueue(const BatchNorm& op, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  const std::vector<TensorView>& in = io.inputs;
  Shape channel(y.shape().size());
  channel[1] = 1;
  const Indexer indexer(y.shape(), {y.type.strides(), in[0].type.strides(), channel});
  for_each(stream, indexer.count,
           NormalizeOne{indexer, y, in[0], in[1], in[2], in[3], in[4], op.epsilon});
}

}  // namespace boxcar::cuda
