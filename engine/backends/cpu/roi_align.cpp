#include <vector>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/kernels.h"

// Bilinear sampling is separable, and a bin's samples often share cells. So each axis gets a short
// list of cells and weights for each bin, and an output pixel is one weighted sum of input pixels.

namespace boxcar::cpu {
namespace {

struct Tap {
  int64_t cell;
  float weight;
};
using Taps = std::vector<Tap>;

void add_tap(Taps& taps, int64_t cell, float weight) {
  // Samples move one way, so a cell that repeats is one of the last two.
  for (auto tap = taps.end() - std::min<long>(2, std::ssize(taps)); tap != taps.end(); ++tap) {
    if (tap->cell == cell) {
      tap->weight += weight;
      return;
    }
  }
  taps.push_back({cell, weight});
}

void find_taps(const RoiAlign::Bins& bins, int64_t cells, std::vector<Taps>& of_bin) {
  const auto last = static_cast<float>(cells - 1);
  for (int bin = 0; bin < std::ssize(of_bin); ++bin) {
    of_bin[bin].clear();
    for (int sample = 0; sample < bins.samples; ++sample) {
      const float position = bins.position(bin, sample);
      if (!(position >= -1 && position <= last + 1)) continue;
      const float inside = std::clamp(position, 0.0F, last);
      const auto low = static_cast<int64_t>(inside);
      const float beyond = inside - static_cast<float>(low);
      add_tap(of_bin[bin], low, (1 - beyond) / static_cast<float>(bins.samples));
      if (beyond > 0) add_tap(of_bin[bin], low + 1, beyond / static_cast<float>(bins.samples));
    }
  }
}

/// Pools regions one after another, reusing its lists.
class Pooler {
 public:
  Pooler(const RoiAlign& op, const simd::PixelLoops& loops, const Operands& io)
      : op_(op), loops_(loops), io_(io), down_(op.size), across_(op.size) {}

  void pool(int64_t image, int64_t region) {
    const MapShape out(io_.outputs[0].shape());
    float* output = io_.outputs[0].as<float>() + out.offset(region, 0, 0);
    const Box& box = io_.inputs[0].as<Box>()[region];
    const size_t level = op_.level_of(box);
    if (level >= op_.scales.size()) {
      std::fill_n(output, out.offset(1, 0, 0), 0.0F);
      return;
    }
    const TensorView& map = io_.inputs[RoiAlign::kFirstLevel + level];
    const MapShape in(map.shape());
    find_taps(op_.bins(box.y1, box.y2, level), in.height, down_);
    find_taps(op_.bins(box.x1, box.x2, level), in.width, across_);

    for (const Taps& rows : down_) {
      for (const Taps& columns : across_) {
        pixels_.clear();
        weights_.clear();
        for (const Tap& row : rows) {
          for (const Tap& column : columns) {
            pixels_.push_back(map.as<float>() + in.offset(image, row.cell, column.cell));
            weights_.push_back(row.weight * column.weight);
          }
        }
        loops_.weighted_sum(pixels_, weights_.data(), in.channels, output);
        output += in.channels;
      }
    }
  }

 private:
  const RoiAlign& op_;
  const simd::PixelLoops& loops_;
  const Operands& io_;
  std::vector<Taps> down_;
  std::vector<Taps> across_;
  std::vector<const float*> pixels_;
  std::vector<float> weights_;
};

}  // namespace

Kernel make_kernel(const RoiAlign& op, const Site& site) {
  const auto run = [op, loops = site.loops.pixels](const Operands& io) {
    const std::vector<int64_t> starts = region_starts(io.inputs[1]);
    parallel_ranges(starts.back(), 8, [&](int64_t first, int64_t end) {
      Pooler pooler(op, loops, io);
      for (int64_t region = first; region < end; ++region) {
        pooler.pool(image_of(starts, region), region);
      }
    });
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("roi_align"), run}));
}

}  // namespace boxcar::cpu
