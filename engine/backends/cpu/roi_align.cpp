#include "engine/backends/cpu/roi_align.h"

#include "engine/backends/box_lists.h"

namespace boxcar::cpu {
namespace {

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

/// Pools regions one after another, reusing its lists.
class Pooler {
 public:
  Pooler(const RoiAlign& op, const simd::PixelLoops& loops, const std::vector<TensorView>& inputs)
      : op_(op), loops_(loops), inputs_(inputs), down_(op.size), across_(op.size) {}

  void pool(int64_t image, int64_t region, std::span<float> pooled) {
    const Box& box = inputs_[0].as<Box>()[region];
    const size_t level = op_.level_of(box);
    if (level >= op_.scales.size()) return std::fill(pooled.begin(), pooled.end(), 0.0F);
    const TensorView& map = inputs_[RoiAlign::kFirstLevel + level];
    const MapShape in(map.shape());
    const RoiAlign::Bins vertical = op_.bins(box.y1, box.y2, level);
    const RoiAlign::Bins horizontal = op_.bins(box.x1, box.x2, level);
    for (int bin = 0; bin < op_.size; ++bin) {
      find_taps(vertical, bin, in.height, down_[bin]);
      find_taps(horizontal, bin, in.width, across_[bin]);
    }

    float* output = pooled.data();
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
  const std::vector<TensorView>& inputs_;
  std::vector<Taps> down_;
  std::vector<Taps> across_;
  std::vector<const float*> pixels_;
  std::vector<float> weights_;
};

}  // namespace

void find_taps(const RoiAlign::Bins& bins, int bin, int64_t cells, Taps& taps) {
  const auto last = static_cast<float>(cells - 1);
  taps.clear();
  for (int sample = 0; sample < bins.samples; ++sample) {
    const float position = bins.position(bin, sample);
    if (!(position >= -1 && position <= last + 1)) continue;
    const float inside = std::clamp(position, 0.0F, last);
    const auto low = static_cast<int64_t>(inside);
    const float beyond = inside - static_cast<float>(low);
    add_tap(taps, low, (1 - beyond) / static_cast<float>(bins.samples));
    if (beyond > 0) add_tap(taps, low + 1, beyond / static_cast<float>(bins.samples));
  }
}

void pool_regions(const RoiAlign& op, const simd::PixelLoops& loops,
                  const std::vector<TensorView>& inputs, int64_t image, int64_t first, int64_t end,
                  float* output) {
  const auto floats = static_cast<size_t>(inputs.back().dim(1) * op.size * op.size);
  parallel_ranges(end - first, 8, [&](int64_t from, int64_t to) {
    Pooler pooler(op, loops, inputs);
    for (int64_t i = from; i < to; ++i) {
      pooler.pool(image, first + i, {output + i * floats, floats});
    }
  });
}

Kernel make_kernel(const RoiAlign& op, const Site& site) {
  const auto run = [op, loops = site.loops.pixels](const Operands& io) {
    const std::vector<int64_t> starts = region_starts(io.inputs[1]);
    const MapShape out(io.outputs[0].shape());
    for (int64_t n = 0; n < io.inputs[1].dim(0); ++n) {
      pool_regions(op, loops, io.inputs, n, starts[n], starts[n + 1],
                   io.outputs[0].as<float>() + out.offset(starts[n], 0, 0));
    }
  };
  return channels_last_kernel(op, fixed_kernel({site.loops.name("roi_align"), run}));
}

}  // namespace boxcar::cpu
