// A map is cut into slabs of pixels, by its own shape alone. Each slab's channels are summed in
// float32, the slabs are combined in double, and a second pass over the map scales it.

#include <cmath>

#include "engine/backends/cpu/kernels.h"

namespace boxcar::cpu {
namespace {

/// A float32 sum of more would start to lose digits.
constexpr int64_t kMostSlabPixels = 128;

struct Slabs {
  explicit Slabs(const Shape& shape)
      : channels(shape[1]),
        pixels(shape[2] * shape[3]),
        size(std::clamp<int64_t>(kPieceFloats / channels, 1, kMostSlabPixels)),
        per_image(ceil_div(pixels, size)) {}

  // Slabs are numbered through the batch.
  int64_t offset(int64_t slab) const {
    return (slab / per_image * pixels + slab % per_image * size) * channels;
  }
  int64_t pixels_in(int64_t slab) const { return std::min(size, pixels - slab % per_image * size); }

  int64_t channels;
  int64_t pixels;
  int64_t size;
  int64_t per_image;
};

struct Moments {
  double mean = 0;
  double variance = 0;
};

/// Of one image's channels from `first` up to `end`. `sums` has two rows for each slab, as
/// RowLoops::column_sums gives them.
Moments moments_of(const Slabs& slabs, const float* input, const float* sums, int64_t image,
                   int64_t first, int64_t end) {
  // Measured from one of the values, so that a large mean does not cancel the variance.
  const double origin = input[slabs.offset(image * slabs.per_image) + first];
  double total = 0;
  double squares = 0;
  for (int64_t slab = image * slabs.per_image; slab < (image + 1) * slabs.per_image; ++slab) {
    const auto pixels = static_cast<double>(slabs.pixels_in(slab));
    const float* first_pixel = input + slabs.offset(slab);
    const float* own = sums + 2 * slab * slabs.channels;
    for (int64_t c = first; c < end; ++c) {
      const double shift = first_pixel[c] - origin;
      total += own[c] + pixels * shift;
      squares += own[slabs.channels + c] + shift * (2.0 * own[c] + pixels * shift);
    }
  }
  const auto count = static_cast<double>(slabs.pixels * (end - first));
  const double mean = total / count;
  return {origin + mean, std::max(squares / count - mean * mean, 0.0)};
}

void normalize(const GroupNorm& op, const simd::RowLoops& loops, const Operands& io) {
  const Slabs slabs(io.inputs[0].shape());
  const int64_t channels = slabs.channels;
  const int64_t images = io.rows();
  const float* input = io.inputs[0].as<float>();
  auto* means = reinterpret_cast<float*>(io.scratch);
  float* scales = means + images * channels;
  float* sums = scales + images * channels;

  parallel_for(images * slabs.per_image, [&](int64_t slab, int) {
    float* own = sums + 2 * slab * channels;
    loops.column_sums(input + slabs.offset(slab), slabs.pixels_in(slab), channels, own,
                      own + channels);
  });
  const int64_t width = channels / op.groups;
  parallel_for(images * op.groups, [&](int64_t group, int) {
    const int64_t image = group / op.groups;
    const int64_t first = group % op.groups * width;
    const Moments moments = moments_of(slabs, input, sums, image, first, first + width);
    const double unit = 1 / std::sqrt(moments.variance + op.epsilon);
    for (int64_t c = first; c < first + width; ++c) {
      means[image * channels + c] = static_cast<float>(moments.mean);
      scales[image * channels + c] = static_cast<float>(unit * io.inputs[1].as<float>()[c]);
    }
  });
  parallel_for(images * slabs.per_image, [&](int64_t slab, int) {
    const int64_t row = slab / slabs.per_image * channels;
    loops.normalize_columns(input + slabs.offset(slab), slabs.pixels_in(slab), channels,
                            means + row, scales + row, io.inputs[2].as<float>(),
                            io.outputs[0].as<float>() + slabs.offset(slab));
  });
}

}  // namespace

Kernel make_kernel(const GroupNorm& op, const Site& site) {
  const auto run = [op, loops = site.loops.rows](const Operands& io) { normalize(op, loops, io); };
  const auto prepare = [run, name = site.loops.name("group_norm")](const Signature& signature) {
    const Shape& shape = signature.inputs[0].shape;
    const int64_t floats = shape[0] * (Slabs(shape).per_image + 1) * 2 * shape[1];
    return Step{
        .kernel = name, .run = run, .scratch_bytes = floats * sizeof(float), .may_overwrite = 0};
  };
  return channels_last_kernel(op, prepare);
}

}  // namespace boxcar::cpu
