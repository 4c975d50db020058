#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "engine/backends/cpu/cpu_backend.h"
#include "engine/backends/cpu/simd/narrow.h"
#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/backends/host/kernels.h"
#include "engine/backends/weight_store.h"
#include "engine/base/arithmetic.h"
#include "engine/graph/graph.h"

namespace boxcar::cpu {

/// The inner loops of one instruction set.
struct Loops {
  explicit Loops(const CpuOptions& options)
      : set(options.set),
        factors(options.factors),
        vnni(options.vnni),
        amx(options.amx),
        gemm(simd::gemm_loops(set)),
        paired(options.pairs ? simd::paired_gemm_loops() : simd::GemmLoops()),
        sparse(simd::sparse_loops(set)),
        pixels(simd::pixel_loops(set)),
        rows(simd::row_loops(set)),
        boxes(simd::box_loops(set)),
        codes(simd::code_loops(set)) {}

  /// A kernel's name in the profile.
  std::string name(std::string_view algorithm) const;

  InstructionSet set;
  Precision factors;
  bool vnni;
  const simd::AmxLoops* amx;  ///< Null without AMX.
  simd::GemmLoops gemm;
  simd::GemmLoops paired;  ///< Empty where paired products are no faster.
  simd::SparseLoops sparse;
  simd::PixelLoops pixels;
  simd::RowLoops rows;
  simd::BoxLoops boxes;
  simd::CodeLoops codes;
};

/// The node that a kernel is being made for. Kernels copy what they keep of it.
struct Site {
  const Graph& graph;
  const Node& node;
  const Loops& loops;
  WeightStore& weights;

  const Value& input(size_t index) const { return graph.values[node.inputs[index]]; }
  const Value& output() const { return graph.values[node.outputs[0]]; }
};

/// Floats in a piece of a memory-bound loop: tens of microseconds, so that taking one is cheap.
inline constexpr int64_t kPieceFloats = 32 << 10;

/// Lines of a map for one piece. Neighbours share their input, so a piece has several if there are
/// enough to go round.
inline int64_t lines_in_piece(int64_t lines) {
  return std::clamp<int64_t>(lines / (4 * ThreadScope::threads()), 1, 8);
}

/// A thread's own part of a step's scratch, which starts on a cache line.
struct ThreadScratch {
  int64_t floats;

  size_t bytes(int threads) const {
    return threads * round_up(floats, simd::kWidestLanes) * sizeof(float);
  }
  float* of(std::byte* scratch, int thread) const {
    return reinterpret_cast<float*>(scratch + bytes(thread));
  }
};

/// The extents of a channels-last map.
struct MapShape {
  MapShape() = default;
  explicit MapShape(const Shape& shape)
      : channels(shape[1]), height(shape[2]), width(shape[3]), pitch(channels) {}
  /// For a kernel that takes_channels().
  explicit MapShape(const TensorView& view) : MapShape(view.shape()) {
    if (!view.part_strides.empty()) pitch = view.part_strides[3];
  }

  int64_t offset(int64_t n, int64_t y, int64_t x) const {
    return ((n * height + y) * width + x) * pitch;
  }

  int64_t channels = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t pitch = 1;  ///< From a pixel to the next.
};

/// For Step::takes_part: whether the operand is some of the channels of a wider map.
bool takes_channels(const Part& part);

/// The pixels of the batch that the node has to compute, or nothing if that is all of them. Where
/// the rest have to be zeros, it clears the result.
std::optional<std::vector<int32_t>> list_live_cells(const Operands& io);

/// The reference kernel.
Kernel plain_kernel(const Op& op);

/// A kernel of host/, on this backend's threads.
host::Spread on_threads();
Step host_step(const Op& op, const Signature& signature);
Kernel host_kernel(const Op& op);

/// `kernel`, with a copy of any map that is not channels-last.
Kernel channels_last_kernel(const Op& op, Kernel kernel);

/// A kernel with nothing to prepare for a shape.
Kernel fixed_kernel(Step step);

Kernel make_kernel(const Activate& op, const Site& site);
Kernel make_kernel(const Add& op, const Site& site);
Kernel make_kernel(const Attention& op, const Site& site);
Kernel make_kernel(const BatchedNms& op, const Site& site);
Kernel make_kernel(const BatchNorm& op, const Site& site);
Kernel make_kernel(const BestAnchors& op, const Site& site);
Kernel make_kernel(const ClassMasks& op, const Site& site);
Kernel make_kernel(const Conv& op, const Site& site);
Kernel make_kernel(const ConvTranspose& op, const Site& site);
Kernel make_kernel(const DecodeBoxes& op, const Site& site);
Kernel make_kernel(const DeformableAttention& op, const Site& site);
Kernel make_kernel(const ExpandedDepthwise& op, const Site& site);
Kernel make_kernel(const ExpectedValues& op, const Site& site);
Kernel make_kernel(const GlobalAveragePool& op, const Site& site);
Kernel make_kernel(const GroupNorm& op, const Site& site);
Kernel make_kernel(const HeatmapKeypoints& op, const Site& site);
Kernel make_kernel(const IndexedRoiAlign& op, const Site& site);
Kernel make_kernel(const Interpolate& op, const Site& site);
Kernel make_kernel(const LayerNorm& op, const Site& site);
Kernel make_kernel(const Linear& op, const Site& site);
Kernel make_kernel(const MatMul& op, const Site& site);
Kernel make_kernel(const MaxPool& op, const Site& site);
Kernel make_kernel(const Mul& op, const Site& site);
Kernel make_kernel(const NmsAcrossClasses& op, const Site& site);
Kernel make_kernel(const NonMaxSuppression& op, const Site& site);
Kernel make_kernel(const Pool& op, const Site& site);
Kernel make_kernel(const Proposals& op, const Site& site);
Kernel make_kernel(const Quantize& op, const Site& site);
Kernel make_kernel(const Reduce& op, const Site& site);
Kernel make_kernel(const RoiAlign& op, const Site& site);
Kernel make_kernel(const RoiLinear& op, const Site& site);
Kernel make_kernel(const ScaledAttention& op, const Site& site);
Kernel make_kernel(const RotatedNms& op, const Site& site);
Kernel make_kernel(const SelectBoxes& op, const Site& site);
Kernel make_kernel(const Softmax& op, const Site& site);

template <host::HasKernel Known>
Kernel make_kernel(const Known& op, const Site&) {
  return host_kernel(op);
}

// The executor runs these itself.
inline Kernel make_kernel(const If&, const Site&) { return {}; }
inline Kernel make_kernel(const Loop&, const Site&) { return {}; }

// These take well under a millisecond, or are gone after the passes.
inline Kernel make_kernel(const DetectedRegions& op, const Site&) { return plain_kernel(op); }
inline Kernel make_kernel(const ImageTokens& op, const Site&) { return plain_kernel(op); }
inline Kernel make_kernel(const ResizeNearest& op, const Site&) { return plain_kernel(op); }

}  // namespace boxcar::cpu
