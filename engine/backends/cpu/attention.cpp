#include "engine/backends/cpu/kernels.h"
#include "engine/backends/cpu/packed_matrix.h"

// Each head's keys and values are packed once. Then six queries at a time are scored against all
// the keys, so the scores never leave L1.

namespace boxcar::cpu {
namespace {

constexpr int64_t kQueriesPerPiece = 8 * simd::kTileRows;

class AttentionStep {
 public:
  AttentionStep(const Attention& op, const Loops& loops, const Shape& keys)
      : gemm_(loops.gemm),
        rows_(loops.rows),
        heads_(op.heads),
        images_(keys[0]),
        length_(keys[1]),
        channels_(keys[2]),
        width_(channels_ / heads_) {}

  size_t scratch_bytes(int threads) const { return packed_bytes() + scores().bytes(threads); }

  void operator()(const Operands& io) const {
    parallel_for(images_ * heads_, [&](int64_t head, int) { pack(head, io); });
    const int64_t queries = io.outputs[0].dim(1);
    const int64_t pieces = ceil_div(queries, kQueriesPerPiece);
    parallel_for(images_ * heads_ * pieces, [&](int64_t index, int thread) {
      const int64_t first = index % pieces * kQueriesPerPiece;
      for (int64_t query = first; query < std::min(queries, first + kQueriesPerPiece);
           query += simd::kTileRows) {
        attend(index / pieces, query, scores().of(io.scratch + packed_bytes(), thread), io);
      }
    });
  }

 private:
  // Below, `head` counts over the whole batch.
  PackedMatrix keys_layout(int64_t count) const { return {gemm_, width_, count, width_}; }
  PackedMatrix values_layout(int64_t count) const { return {gemm_, count, width_, count}; }
  ThreadScratch per_head() const {
    return {keys_layout(length_).size() + values_layout(length_).size()};
  }
  size_t packed_bytes() const { return per_head().bytes(static_cast<int>(images_ * heads_)); }
  float* packed_keys(int64_t head, const Operands& io) const {
    return per_head().of(io.scratch, static_cast<int>(head));
  }
  float* packed_values(int64_t head, const Operands& io) const {
    return packed_keys(head, io) + keys_layout(length_).size();
  }
  int64_t score_stride() const { return round_up(length_, simd::kWidestLanes); }
  ThreadScratch scores() const { return {simd::kTileRows * score_stride()}; }

  int64_t key_count(int64_t head, const Operands& io) const {
    return io.inputs.size() > 3 ? io.inputs[3].as<int32_t>()[head / heads_] : length_;
  }
  float* first_row(const TensorView& view, int64_t head) const {
    const int64_t n = head / heads_ % view.dim(0);
    return view.as<float>() + n * view.dim(1) * channels_ + head % heads_ * width_;
  }

  void pack(int64_t head, const Operands& io) const {
    const float* keys = first_row(io.inputs[1], head);
    const float* values = first_row(io.inputs[2], head);
    const PackedMatrix transposed = keys_layout(key_count(head, io));
    for (int64_t panel = 0; panel < transposed.panels(); ++panel) {
      transposed.pack_panel(panel, packed_keys(head, io),
                            [&](int64_t c, int64_t key) { return keys[key * channels_ + c]; });
    }
    values_layout(key_count(head, io)).pack_rows(values, channels_, packed_values(head, io));
  }

  void attend(int64_t head, int64_t first_query, float* scores, const Operands& io) const {
    const int64_t count = key_count(head, io);
    simd::GemmRows score{.b = packed_keys(head, io), .depth = width_, .columns = count};
    simd::GemmRows mix{.b = packed_values(head, io), .depth = count, .columns = width_};
    for (int r = 0; r < simd::kTileRows; ++r) {
      const int64_t query = std::min(first_query + r, io.outputs[0].dim(1) - 1);
      score.a[r] = first_row(io.inputs[0], head) + query * channels_;
      mix.a[r] = score.c[r] = scores + r * score_stride();
      mix.c[r] = first_row(io.outputs[0], head) + query * channels_;
    }
    if (count == 0) return gemm_.multiply(mix);

    gemm_.multiply(score);
    const float scale = 1 / std::sqrt(static_cast<float>(width_));
    std::array<float, simd::kTileRows> totals{};
    for (int r = 0; r < simd::kTileRows; ++r) {
      totals[r] = rows_.exponentials(score.c[r], count, scale, score.c[r]);
    }
    gemm_.multiply(mix);
    // The softmax's division comes last, where the rows are short.
    for (int r = 0; r < simd::kTileRows && first_query + r < io.outputs[0].dim(1); ++r) {
      rows_.scale(mix.c[r], width_, 1 / totals[r], mix.c[r]);
    }
  }

  simd::GemmLoops gemm_;
  simd::RowLoops rows_;
  int64_t heads_;
  int64_t images_;
  int64_t length_;
  int64_t channels_;
  int64_t width_;
};

}  // namespace

Kernel make_kernel(const Attention& op, const Site& site) {
  return [op, loops = site.loops](const Signature& signature) {
    const AttentionStep step(op, loops, signature.inputs[1].shape);
    return Step{loops.name("attention"), step, step.scratch_bytes(signature.threads)};
  };
}

}  // namespace boxcar::cpu
