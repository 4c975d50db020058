// Gathers and scatters. Each has a listed tensor, which it walks, and an indexed one, in which the
// indices give each listed element a place.

#include <utility>

#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {
namespace {

/// For each axis of the listed tensor, its strides in the indexed one and in the indices.
struct Strides {
  Shape indexed;
  Shape indices;
};

class Places {
 public:
  /// Each place takes `depth` indices, `gap` apart, for the axes of `indexed` from `axis` on.
  Places(const TensorView& listed, const TensorView& indexed, const TensorView& indices,
         const Strides& strides, size_t axis, int64_t depth, int64_t gap, Stream& stream)
      : indexer_(listed.shape(), {listed.type.strides(), strides.indexed, strides.indices}),
        indices_(indices),
        depth_(narrow(depth)),
        gap_(narrow(gap)),
        fault_(stream.fault()) {
    for (int i = 0; i < depth_; ++i) {
      extents_[i] = narrow(indexed.shape()[axis + i]);
      strides_[i] = narrow(indexed.type.strides()[axis + i]);
    }
  }

  /// Of the listed tensor's element `index`, or -1 after a fault.
  __device__ int operator()(int index) const {
    const Indexer::Offsets at = indexer_(index);
    int place = at.in[1];
    for (int i = 0; i < depth_; ++i) {
      const auto given = indices_.get<int64_t>(at.in[2] + i * gap_);
      if (given < -extents_[i] || given >= extents_[i]) {
        *fault_ = Fault::kIndex;
        return -1;
      }
      place += static_cast<int>(given < 0 ? given + extents_[i] : given) * strides_[i];
    }
    return place;
  }

 private:
  Indexer indexer_;
  Data indices_;
  int depth_;
  int gap_;
  int extents_[kMostRank] = {};
  int strides_[kMostRank] = {};
  Fault* fault_;
};

/// The indexed tensor's axes from `axis` to `axis` + `depth` give way to `listing` of the indices'.
/// The indices' first `shared` axes are also the indexed tensor's first.
Strides replacing(const TensorView& indexed, const TensorView& indices, size_t axis, size_t depth,
                  size_t listing, size_t shared) {
  Strides strides{indexed.type.strides(), indices.type.strides()};
  const auto first = strides.indexed.begin() + static_cast<long>(axis);
  strides.indexed.insert(strides.indexed.erase(first, first + static_cast<long>(depth)),
                         listing - shared, 0);
  strides.indices.resize(listing);
  strides.indices.insert(strides.indices.begin(), axis - shared, 0);
  strides.indices.resize(strides.indexed.size());
  return strides;
}

Places of_elements(const TensorView& listed, const TensorView& indexed, const TensorView& indices,
                   int64_t axis, Stream& stream) {
  const size_t along = axis_in(axis, indexed.shape().size());
  Strides strides{indexed.type.strides(), broadcast_strides(indices.type, listed.shape())};
  strides.indexed[along] = 0;
  return {listed, indexed, indices, strides, along, 1, 0, stream};
}

Places of_parts(const TensorView& listed, const TensorView& indexed, const TensorView& indices,
                size_t batch_axes, Stream& stream) {
  const int64_t depth = indices.dim(-1);
  const Strides strides =
      replacing(indexed, indices, batch_axes, depth, indices.shape().size() - 1, batch_axes);
  return {listed, indexed, indices, strides, batch_axes, depth, indices.type.strides().back(),
          stream};
}

template <class T>
struct GatherOne {
  __device__ void operator()(int index) const {
    const int place = places(index);
    y.set(index, place >= 0 ? x.get<T>(place) : T{0});
  }

  Places places;
  Data x;
  Data y;
};

/// Of two updates to a place the later one stands, so each first puts its number there.
struct ClaimOne {
  __device__ void operator()(int index) const {
    if (const int place = places(index); place >= 0) atomicMax(&winners[place], index);
  }

  Places places;
  int* winners;
};

template <class T>
struct ScatterOne {
  __device__ void operator()(int place) const {
    if (winners[place] >= 0) y.set(place, updates.get<T>(winners[place]));
  }

  const int* winners;
  Data updates;
  Data y;
};

void gather(const Places& places, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  visit_number(y.type.dtype, [&](auto zero) {
    for_each(stream, y.type.elements(), GatherOne<decltype(zero)>{places, io.inputs[0], y});
  });
}

void scatter(const Places& places, const Operands& io, Stream& stream) {
  const TensorView& y = io.outputs[0];
  const TensorView& updates = io.inputs[2];
  copy(host::Block(io.inputs[0]), host::Block(y), stream);
  if (updates.type.elements() == 0) return;
  auto* winners = reinterpret_cast<int*>(io.scratch);
  stream.fill(winners, 0xFF, y.type.elements() * sizeof(int));
  for_each(stream, updates.type.elements(), ClaimOne{places, winners});
  visit_number(y.type.dtype, [&](auto zero) {
    for_each(stream, y.type.elements(), ScatterOne<decltype(zero)>{winners, updates, y});
  });
}

}  // namespace

void enqueue(const Gather& op, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  const TensorView& indices = io.inputs[1];
  const size_t axis = axis_in(op.axis, x.shape().size());
  const Strides strides = replacing(x, indices, axis, 1, indices.shape().size(), 0);
  gather({io.outputs[0], x, indices, strides, axis, 1, 0, stream}, io, stream);
}

void enqueue(const GatherElements& op, const Operands& io, Stream& stream) {
  gather(of_elements(io.outputs[0], io.inputs[0], io.inputs[1], op.axis, stream), io, stream);
}

void enqueue(const GatherNd& op, const Operands& io, Stream& stream) {
  gather(of_parts(io.outputs[0], io.inputs[0], io.inputs[1], op.batch_axes, stream), io, stream);
}

void enqueue(const ScatterElements& op, const Operands& io, Stream& stream) {
  scatter(of_elements(io.inputs[2], io.outputs[0], io.inputs[1], op.axis, stream), io, stream);
}

void enqueue(const ScatterNd& /*op*/, const Operands& io, Stream& stream) {
  scatter(of_parts(io.inputs[2], io.outputs[0], io.inputs[1], 0, stream), io, stream);
}

size_t scratch_bytes(const ScatterElements& /*op*/, const Signature& signature) {
  return signature.outputs[0].elements() * sizeof(int);
}

size_t scratch_bytes(const ScatterNd& /*op*/, const Signature& signature) {
  return scratch_bytes(ScatterElements(), signature);
}

}  // namespace boxcar::cuda
