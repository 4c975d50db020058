// A thread takes one channel of a slab of pixels, so a warp reads channels that lie together. A
// warp then combines the slabs of each group, and a last pass scales the map.

#include "engine/backends/cuda/kernels/indexing.cuh"
#include "engine/backends/cuda/kernels/ranking.cuh"

namespace boxcar::cuda {
namespace {

constexpr int kSlabPixels = 64;

struct SlabMoments {
  float mean;
  float squares;  ///< Of the differences from that.
};

struct GroupMoments {
  float mean;
  float unit;  ///< One over the standard deviation.
};

struct GroupParts {
  GroupParts(const GroupNorm& op, const Shape& shape, Scratch& scratch)
      : channels(narrow(shape[1])),
        pixels(narrow(shape[2] * shape[3])),
        slabs(narrow(ceil_div(pixels, kSlabPixels))),
        groups(op.groups),
        width(channels / groups),
        of_slabs(scratch.take<SlabMoments>(shape[0] * slabs * channels)),
        of_groups(scratch.take<GroupMoments>(shape[0] * groups)) {}

  __device__ int pixels_in(int slab) const {
    return std::min(pixels - slab * kSlabPixels, int{kSlabPixels});
  }

  int channels;
  int pixels;
  int slabs;  ///< Of one image.
  int groups;
  int width;  ///< Of a group, in channels.
  SlabMoments* of_slabs;
  GroupMoments* of_groups;
};

struct MeasureSlab : GroupParts {
  __device__ void operator()(int index) const {
    const int image = index / channels / slabs;
    const int slab = index / channels % slabs;
    const int first = (image * pixels + slab * kSlabPixels) * channels + index % channels;
    const int count = pixels_in(slab);
    // Measured from one of the values, so that a large mean does not cancel the variance.
    const float origin = x.real(first);
    float sum = 0;
    float squares = 0;
    for (int i = 1; i < count; ++i) {
      const float difference = x.real(first + i * channels) - origin;
      sum += difference;
      squares += difference * difference;
    }
    const float shift = sum / static_cast<float>(count);
    of_slabs[index] = {origin + shift, squares - sum * shift};
  }

  Data x;
};

struct MeasureGroup : GroupParts {
  __device__ void operator()(int index) const {
    const int group = index / kWarp;
    const SlabMoments* first =
        of_slabs + group / groups * slabs * channels + group % groups * width;
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      for (int i = index % kWarp; i < slabs * width; i += kWarp) {
        const int slab = i / width;
        sum += term(first[slab * channels + i % width], static_cast<float>(pixels_in(slab)));
      }
      return sum_across(kWarp, sum) / static_cast<float>(pixels * width);
    };
    const float origin = first->mean;
    const float mean = origin + mean_of([&](const SlabMoments& slab, float count) {
                         return (slab.mean - origin) * count;
                       });
    const float variance = mean_of([&](const SlabMoments& slab, float count) {
      return slab.squares + (slab.mean - mean) * (slab.mean - mean) * count;
    });
    if (index % kWarp == 0) of_groups[group] = {mean, 1 / sqrtf(fmaxf(variance, 0) + epsilon)};
  }

  float epsilon;
};

struct ScaleJob : GroupParts {
  Maps x;
  Data scale;
  Data bias;
  Data y;
};

template <int kCount>
struct ScaleGroups : ScaleJob {
  __device__ void operator()(int index) const {
    const Maps::Place at = x.place(index * kCount);
    Pack<kCount> values = x.data.template pack<kCount>(index * kCount);
    for (int i = 0; i < kCount; ++i) {
      const int c = at.c + i;
      const GroupMoments group = of_groups[at.n * groups + c / width];
      values.of[i] = (values.of[i] - group.mean) * group.unit * scale.real(c) + bias.real(c);
    }
    y.set_pack(index * kCount, values);
  }
};

}  // namespace

size_t scratch_bytes(const GroupNorm& op, const Signature& signature) {
  Scratch scratch;
  const GroupParts parts(op, signature.inputs[0].shape, scratch);
  return scratch.bytes;
}

void enqueue(const GroupNorm& op, const Operands& io, Stream& stream) {
  const TensorView& x = io.inputs[0];
  Scratch scratch(io.scratch);
  const GroupParts parts(op, x.shape(), scratch);
  for_each(stream, x.dim(0) * parts.slabs * parts.channels, MeasureSlab{parts, x});
  for_each(stream, x.dim(0) * parts.groups * kWarp, MeasureGroup{parts, op.epsilon});
  const ScaleJob job{parts, x, io.inputs[1], io.inputs[2], io.outputs[0]};
  for_each_pack<ScaleGroups>(stream, x.type.elements(), job.x.takes_packs() && job.y.takes_packs(),
                             job);
}

}  // namespace boxcar::cuda
