#include "engine/backends/cpu/gemm.h"

// The result is cut into cells of `stride` by `stride` pixels. The pixels at one place in their
// cells are reached by the same taps, each from one input pixel. So a tap is a product that reads
// the input and writes the result where they lie, and no zero between pixels is multiplied.

namespace boxcar::cpu {
namespace {

using simd::kTileRows;

// Their input stays in L2 for all the places in a cell, beside one tap's weights.
constexpr int64_t kPieceCells = 16 * int64_t{kTileRows};
constexpr int64_t kMostBlockDepth = 512;

/// It reads the input pixel so many rows and columns from its cell's own.
struct Tap {
  int64_t index;  ///< In the window.
  int64_t down;
  int64_t across;
};

/// A place in every cell, and the taps that reach it.
struct Phase {
  int64_t y;
  int64_t x;
  std::vector<Tap> taps;
};

std::vector<Phase> phases_of(const ConvTranspose& op, const Shape& filter) {
  std::vector<Phase> phases(static_cast<size_t>(op.stride) * op.stride);
  for (int64_t place = 0; place < std::ssize(phases); ++place) {
    Phase& phase = phases[place];
    phase = {place / op.stride, place % op.stride, {}};
    const int64_t top = phase.y + op.padding;
    const int64_t left = phase.x + op.padding;
    for (int64_t i = top % op.stride; i < filter[2]; i += op.stride) {
      for (int64_t j = left % op.stride; j < filter[3]; j += op.stride)
        phase.taps.push_back({i * filter[3] + j, (top - i) / op.stride, (left - j) / op.stride});
    }
  }
  return phases;
}

/// The pixels of one phase in a run of cells.
class PhasePixels {
 public:
  PhasePixels(const Operands& io, int64_t stride, const Phase& phase, Interval cells)
      : input_(io.inputs[kInput].as<float>()), in_(io.inputs[kInput].shape()) {
    const MapShape out(io.outputs[0].shape());
    const int64_t height = ceil_div(out.height, stride);
    const int64_t width = ceil_div(out.width, stride);
    for (int64_t cell = cells.first; cell < cells.end; ++cell) {
      Pixel pixel{cell / width / height, cell / width % height, cell % width, nullptr};
      const int64_t y = pixel.y * stride + phase.y;
      const int64_t x = pixel.x * stride + phase.x;
      if (y >= out.height || x >= out.width) continue;
      pixel.result = io.outputs[0].as<float>() + out.offset(pixel.n, y, x);
      pixels_[count_++] = pixel;
    }
  }

  int64_t count() const { return count_; }
  float* result(int64_t index) const { return pixels_[index].result; }
  /// `outside` stands for a pixel that the input lacks.
  const float* source(int64_t index, const Tap& tap, const float* outside) const {
    const int64_t y = pixels_[index].y + tap.down;
    const int64_t x = pixels_[index].x + tap.across;
    const bool inside = y >= 0 && y < in_.height && x >= 0 && x < in_.width;
    return inside ? input_ + in_.offset(pixels_[index].n, y, x) : outside;
  }

 private:
  struct Pixel {
    int64_t n, y, x;  ///< Of its cell.
    float* result;
  };

  const float* input_;
  MapShape in_;
  std::array<Pixel, kPieceCells> pixels_{};
  int64_t count_ = 0;
};

class TransposedLayer {
 public:
  TransposedLayer(const ConvTranspose& op, const Site& site)
      : op_(op),
        loops_(site.loops),
        filter_(site.input(kWeight).type.shape),
        depthwise_(filter_[0] == op.groups && filter_[1] == 1),
        phases_(phases_of(op, filter_)),
        layout_(loops_.gemm, filter_[0] / op.groups, filter_[1],
                even_part(filter_[0] / op.groups, kMostBlockDepth, 1)),
        bias_(Tensor::zeros({op.groups * filter_[1] + simd::kWidestLanes})),
        zeros_(Tensor::zeros({filter_[0]})) {
    weights_ =
        site.weights.packed(site.node.inputs[kWeight], "transposed" + std::to_string(op.groups),
                            [&](const Tensor& weight) { return pack(weight); });
    std::ranges::copy(site.input(kBias).constant.values<const float>(), bias_.as<float>());
  }

  std::string name() const {
    return loops_.name(depthwise_ ? "transposed_depthwise" : "transposed_gemm");
  }

  void run(const Operands& io) const {
    const MapShape out(io.outputs[0].shape());
    const int64_t cells =
        io.rows() * ceil_div(out.height, op_.stride) * ceil_div(out.width, op_.stride);
    const int64_t piece = std::clamp<int64_t>(
        round_up(cells / (int64_t{4} * ThreadScope::threads()), kTileRows), kTileRows, kPieceCells);
    parallel_ranges(cells, piece, [&](int64_t first, int64_t end) {
      for (const Phase& phase : phases_) {
        const PhasePixels pixels(io, op_.stride, phase, {first, end});
        if (depthwise_ || phase.taps.empty()) {
          filter_each_channel(phase, pixels);
        } else {
          for (int64_t group = 0; group < op_.groups; ++group) multiply(phase, pixels, group);
        }
      }
    });
  }

 private:
  /// For each tap, a matrix for each group, or if it is depthwise a weight for each channel.
  Tensor pack(const Tensor& weight) const {
    const int64_t taps = filter_[2] * filter_[3];
    const int64_t size = depthwise_ ? 1 : layout_.size();
    Tensor data(f32({taps, op_.groups, size}));
    parallel_for(taps * op_.groups, [&](int64_t index, int) {
      const int64_t first_channel = index % op_.groups * layout_.depth;
      const auto element = [&](int64_t c, int64_t k) {
        return flush_denormal(
            weight.as<float>()[((first_channel + c) * filter_[1] + k) * taps + index / op_.groups]);
      };
      float* matrix = data.as<float>() + index * size;
      if (depthwise_) *matrix = element(0, 0);
      for (int64_t panel = 0; !depthwise_ && panel < layout_.panels(); ++panel)
        layout_.pack_panel(panel, matrix, element);
    });
    return data;
  }

  void multiply(const Phase& phase, const PhasePixels& pixels, int64_t group) const {
    const int64_t first_column = group * layout_.columns;
    simd::GemmRows job{.columns = layout_.columns, .bias = bias_.as<float>() + first_column};
    for (const Tap& tap : phase.taps) {
      const float* matrix =
          weights_->as<float>() + (tap.index * op_.groups + group) * layout_.size();
      for (int64_t start = 0; start < layout_.depth; start += layout_.block_depth) {
        job.b = matrix + layout_.offset(start, 0);
        job.depth = layout_.depth_from(start);
        if (&tap == &phase.taps.back() && start + job.depth == layout_.depth)
          job.activation = op_.activation;
        for (int64_t tile = 0; tile < pixels.count(); tile += kTileRows) {
          for (int r = 0; r < kTileRows; ++r) {
            const int64_t pixel = std::min(tile + r, pixels.count() - 1);
            job.a[r] =
                pixels.source(pixel, tap, zeros_.as<float>()) + group * layout_.depth + start;
            job.c[r] = pixels.result(pixel) + first_column;
          }
          loops_.gemm.multiply(job);
        }
        job.accumulate = true;
      }
    }
  }

  /// It also serves any layer's phase without taps, which gets the bias alone.
  void filter_each_channel(const Phase& phase, const PhasePixels& pixels) const {
    const int64_t channels = op_.groups * filter_[1];
    for (int64_t pixel = 0; pixel < pixels.count(); ++pixel) {
      float* sums = pixels.result(pixel);
      std::copy_n(bias_.as<float>(), channels, sums);
      for (const Tap& tap : phase.taps) {
        const float* source = pixels.source(pixel, tap, zeros_.as<float>());
        const float* weights = weights_->as<float>() + tap.index * channels;
        for (int64_t c = 0; c < channels; ++c) sums[c] += source[c] * weights[c];
      }
      loops_.rows.activate(op_.activation, sums, channels, sums);
    }
  }

  ConvTranspose op_;
  Loops loops_;
  Shape filter_;
  bool depthwise_;
  std::vector<Phase> phases_;
  PackedMatrix layout_;  ///< Of one tap and group.
  Tensor bias_;          ///< With room for a whole vector past the last.
  Tensor zeros_;
  std::shared_ptr<const Tensor> weights_;
};

}  // namespace

Kernel make_kernel(const ConvTranspose& op, const Site& site) {
  if (!can_pack(site)) return plain_kernel(op);
  const auto layer = std::make_shared<const TransposedLayer>(op, site);
  return channels_last_kernel(
      op, fixed_kernel({layer->name(), [layer](const Operands& io) { layer->run(io); }}));
}

}  // namespace boxcar::cpu
