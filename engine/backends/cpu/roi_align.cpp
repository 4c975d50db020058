#include "engine/backends/cpu/roi_align.h"

#include <numeric>
#include <tuple>

#include "engine/backends/box_lists.h"
#include "engine/backends/cpu/coded.h"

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

constexpr int64_t kPieceRegions = 8;

/// Pools regions one after another, reusing its lists.
class Pooler {
 public:
  Pooler(const RoiAlign& op, const std::vector<TensorView>& inputs)
      : op_(op), inputs_(inputs), down_(op.size), across_(op.size) {}

  /// Returns its level. A region without one has no taps, and is said to be on the first.
  size_t take(int64_t image, int64_t region) {
    const Box& box = inputs_[0].as<Box>()[region];
    const size_t level = op_.level_of(box);
    const bool placed = level < op_.scales.size();
    image_ = image;
    map_ = &inputs_[RoiAlign::kFirstLevel + (placed ? level : 0)];
    if (!placed) {
      for (Taps& taps : down_) taps.clear();
      return 0;
    }
    const RoiAlign::Bins vertical = op_.bins(box.y1, box.y2, level);
    const RoiAlign::Bins horizontal = op_.bins(box.x1, box.x2, level);
    for (int bin = 0; bin < op_.size; ++bin) {
      find_taps(vertical, bin, map_->dim(2), down_[bin]);
      find_taps(horizontal, bin, map_->dim(3), across_[bin]);
    }
    return level;
  }

  /// `zero`, unless it is null, is the pixel that samples outside the map read.
  template <class Element>
  void pool(void (*weighted_sum)(std::span<const Element* const>, const float*, int64_t, float*),
            const Element* zero, float* output) {
    const MapShape in(map_->shape());
    auto& pixels = std::get<std::vector<const Element*>>(pixels_);
    for (const Taps& rows : down_) {
      for (const Taps& columns : across_) {
        pixels.clear();
        weights_.clear();
        for (const Tap& row : rows) {
          for (const Tap& column : columns) {
            pixels.push_back(map_->as<Element>() + in.offset(image_, row.cell, column.cell));
            weights_.push_back(row.weight * column.weight);
          }
        }
        const float outside = zero ? 1 - std::reduce(weights_.begin(), weights_.end()) : 0;
        if (outside > 1e-5F) {
          pixels.push_back(zero);
          weights_.push_back(outside);
        }
        weighted_sum(pixels, weights_.data(), in.channels, output);
        output += in.channels;
      }
    }
  }

 private:
  const RoiAlign& op_;
  const std::vector<TensorView>& inputs_;
  int64_t image_ = 0;
  const TensorView* map_ = nullptr;
  std::vector<Taps> down_;
  std::vector<Taps> across_;
  std::tuple<std::vector<const float*>, std::vector<const uint8_t*>> pixels_;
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
  const int64_t floats = inputs.back().dim(1) * op.size * op.size;
  parallel_ranges(end - first, kPieceRegions, [&](int64_t from, int64_t to) {
    Pooler pooler(op, inputs);
    for (int64_t i = from; i < to; ++i) {
      pooler.take(image, first + i);
      pooler.pool<float>(loops.weighted_sum, nullptr, output + i * floats);
    }
  });
}

CodedRoiAlign::CodedRoiAlign(const RoiAlign& op, const Loops& loops,
                             const std::vector<SharedGrid>& levels, const Grid* output,
                             int64_t channels)
    : op_(op), loops_(loops), region_{channels * op.size * op.size} {
  for (const SharedGrid& grid : levels) {
    const Meaning pooled = Meaning::of(grid.get()).as_floats();
    levels_.push_back({Rescaler(loops, pooled, std::nullopt, Activation::kNone, output),
                       grid ? zero_pixels(*grid, channels, 1) : std::vector<uint8_t>()});
  }
}

void CodedRoiAlign::pool(const std::vector<TensorView>& inputs, int64_t first, int64_t end,
                         void* output, const Operands& io) const {
  const std::vector<int64_t> starts = region_starts(inputs[1]);
  parallel_for(ceil_div(end - first, kPieceRegions), [&](int64_t piece, int thread) {
    Pooler pooler(op_, inputs);
    float* pooled = region_.of(io.scratch, thread);
    const int64_t from = first + piece * kPieceRegions;
    for (int64_t region = from; region < std::min(end, from + kPieceRegions); ++region) {
      const int64_t image = std::ranges::upper_bound(starts, region) - starts.begin() - 1;
      const auto& [rescaler, zero] = levels_[pooler.take(image, region)];
      zero.empty() ? pooler.pool<float>(loops_.pixels.weighted_sum, nullptr, pooled)
                   : pooler.pool(loops_.codes.weighted_sum, zero.data(), pooled);
      const int64_t offset = (region - first) * region_.floats * rescaler.output_bytes();
      rescaler.run({pooled, nullptr, static_cast<std::byte*>(output) + offset}, region_.floats);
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

Kernel make_coded_roi_align(const RoiAlign& op, const Site& site) {
  if (site.input(0).grid) return {};
  std::vector<SharedGrid> levels;
  for (size_t i = RoiAlign::kFirstLevel; i < site.node.inputs.size(); ++i) {
    levels.push_back(site.input(i).grid);
  }
  return [op, levels, loops = site.loops, output = site.output().grid](const Signature& signature) {
    const CodedRoiAlign align(op, loops, levels, output.get(), signature.outputs[0].shape[1]);
    const auto run = [align](const Operands& io) {
      align.pool(io.inputs, 0, region_starts(io.inputs[1]).back(), io.outputs[0].data, io);
    };
    return Step{loops.name("roi_align"), run, align.scratch().bytes(signature.threads)};
  };
}

}  // namespace boxcar::cpu
