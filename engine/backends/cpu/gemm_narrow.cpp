#include "engine/backends/cpu/gemm_narrow.h"

#include <cstring>
#include <utility>

namespace boxcar::cpu {
namespace {

using simd::kTileRows;
using simd::Words;

constexpr int64_t kMostBlockWords = 512;
// A tile's sums stay in L1 until they are rescaled.
constexpr int64_t kMostPieceColumns = 512;

int64_t depth_of(const Site& site) {
  const TensorType& weight = site.input(kWeight).type;
  return weight.elements() / weight.shape[0];
}

/// To the nearest, and on a tie to the even one.
uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// The word at `index`, from `factor(k)` for each k below `depth`.
template <class Factor, class Source>
float word_at(int64_t index, int64_t depth, const Source& factor) {
  std::array<Factor, sizeof(float) / sizeof(Factor)> factors{};
  const int64_t first = index * std::ssize(factors);
  for (int64_t k = first; k < std::min(depth, first + std::ssize(factors)); ++k) {
    factors[k - first] = static_cast<Factor>(factor(k));
  }
  return word_of(factors);
}

Meaning float_sums(const Site& site) {
  const std::span<const float> bias = site.input(kBias).constant.values<const float>();
  return {simd::Stored::kFloats, {1}, {bias.begin(), bias.end()}};
}

}  // namespace

Words words_for(const Loops& loops, bool fit_bytes) {
  return !loops.vnni ? Words::kShorts : fit_bytes ? Words::kBytes : Words::kVnniShorts;
}

template <class Word>
NarrowGemm::Weights NarrowGemm::pack(int64_t columns, const Word& word) const {
  const int64_t words = ceil_div(depth_, factors_in(words_));
  const PackedMatrix layout(loops_.gemm, words, columns,
                            std::min(words, even_part(words, kMostBlockWords, simd::kWidestLanes)));
  Weights weights{layout, Tensor(f32({layout.size()})), Tensor::zeros({layout.padded_columns})};
  parallel_for(layout.panels(), [&](int64_t panel, int) {
    layout.pack_panel(panel, weights.data.as<float>(), word);
  });
  return weights;
}

NarrowGemm::NarrowGemm(const Site& site, const CodedWeights& weights, const Grid* output)
    : words_(words_for(site.loops, weights.fit_bytes)),
      name_(site.loops.name(site.loops.vnni ? "int8_vnni" : "int8")),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(depth_of(site)),
      ending_(layer_ending(site, weights.sums(site), output)) {
  const Grid& input = *site.input(kInput).grid;
  padding_ = zero_pixels(input, weights.channels, weights.taps);
  const auto pack_codes = [&](const Tensor& /*floats*/) {
    Weights packed = pack(std::ssize(weights.steps), [&](int64_t index, int64_t column) {
      const auto code = [filter = weights.filter(column)](int64_t k) { return filter[k]; };
      return words_ == Words::kBytes ? word_at<int8_t>(index, depth_, code)
                                     : word_at<int16_t>(index, depth_, code);
    });
    for (int64_t column = 0; column < packed.layout.columns; ++column) {
      int32_t start = 0;
      for (int64_t k = 0; k < depth_; ++k) start -= weights.filter(column)[k] * padding_[k];
      packed.starts.as<float>()[column] = std::bit_cast<float>(start);
    }
    return packed;
  };
  weights_ =
      site.weights.packed(site.node.inputs[kWeight], form_on_grid("int8", input), pack_codes);
}

NarrowGemm::NarrowGemm(const Site& site)
    : words_(Words::kBF16),
      name_(site.loops.name("bf16")),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(depth_of(site)),
      ending_(layer_ending(site, float_sums(site), nullptr)) {
  weights_ = site.weights.packed(site.node.inputs[kWeight], "bf16", [&](const Tensor& weight) {
    const std::vector<int64_t> places = places_in_filter(weight);
    return pack(weight.dim(0), [&](int64_t index, int64_t column) {
      return word_at<uint16_t>(index, depth_, [&](int64_t k) {
        return to_bf16(weight.as<float>()[column * depth_ + places[k]]);
      });
    });
  });
}

/// Room for one row of a block, and for the vector that making its words may write past it.
int64_t NarrowGemm::row_words() const {
  return round_up(weights_->layout.block_depth, simd::kWidestLanes) + simd::kWidestLanes;
}

// A tile's rows, one row as it is gathered, and the sums.
ThreadScratch NarrowGemm::scratch() const {
  const PackedMatrix& layout = weights_->layout;
  const int64_t rows = layout.block_depth < layout.depth ? kMostPieceRows : kTileRows;
  return {(kTileRows + 2) * row_words() +
          rows * std::min(kMostPieceColumns, layout.padded_columns)};
}

template <class Element>
void NarrowGemm::multiply_piece(const RowsOf<Element>& input, const Residual& residual, Range rows,
                                Range columns, void* output, float* scratch) const {
  const PackedMatrix& layout = weights_->layout;
  const auto* weights = weights_->data.as<const float>();
  const int64_t factors = factors_in(words_);
  const int64_t row_words = this->row_words();
  auto* gathered = reinterpret_cast<Element*>(scratch + kTileRows * row_words);
  float* sums = scratch + (kTileRows + 2) * row_words;
  const bool one_block = layout.block_depth == layout.depth;

  simd::GemmRows job;
  job.columns = columns.end - columns.first;
  job.bias = weights_->starts.as<float>() + columns.first;
  const int64_t sums_stride = round_up(job.columns, loops_.gemm.lanes);
  std::array<simd::RescaleRow, kTileRows> results;
  for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
    job.depth = layout.depth_from(start);
    job.b = weights + layout.offset(start, columns.first);
    job.accumulate = start > 0;
    const int64_t next = start + job.depth;
    const int64_t count = std::min(next * factors, depth_) - start * factors;
    const bool in_place = loops_.make_words == nullptr && count % factors == 0;
    job.a_ahead = in_place ? kTileRows * input.stride() / factors : 0;
    WeightsAhead ahead(weights + layout.offset(next, columns.first),
                       layout.depth_from(next) * job.columns, rows.end - rows.first);

    for (int64_t tile = rows.first; tile < rows.end; tile += kTileRows) {
      const int64_t height = std::min<int64_t>(kTileRows, rows.end - tile);
      for (int64_t r = 0; r < height; ++r) {
        float* words = scratch + r * row_words;
        Element* buffer =
            loops_.make_words != nullptr ? gathered : reinterpret_cast<Element*>(words);
        const Element* part = input.part(tile + r, start * factors, count, buffer);
        if (loops_.make_words != nullptr) {
          loops_.make_words(part, count, words);
        } else if (!in_place && part != buffer) {
          std::memcpy(words, part, count);  // The last word would reach past the row.
        }
        job.a[r] = in_place ? reinterpret_cast<const float*>(part) : words;
        job.c[r] = sums + (one_block ? r : tile + r - rows.first) * sums_stride;
      }
      std::fill(job.a.begin() + height, job.a.end(), job.a[height - 1]);
      std::fill(job.c.begin() + height, job.c.end(), job.c[height - 1]);
      job.b_ahead = ahead.take();
      loops_.gemm.multiply(job);
      if (next < layout.depth) continue;

      for (int64_t r = 0; r < height; ++r) {
        const int64_t element = (tile + r) * layout.columns + columns.first;
        results[r] = {job.c[r], residual.at(tile + r, columns.first),
                      static_cast<std::byte*>(output) + element * ending_.output_bytes()};
      }
      ending_(std::span(results).first(height), columns.first, job.columns);
    }
  }
}

template <class Element>
void NarrowGemm::run(const RowsOf<Element>& input, const Operands& io) const {
  const int64_t columns = weights_->layout.columns;
  const int64_t rows = io.live_elements() / columns;
  if (rows == 0) return;
  const Residual residual(io);
  const Piece piece = piece_for(weights_->layout, rows, ThreadScope::threads(), kMostPieceColumns);
  const int64_t across = ceil_div(columns, piece.columns);
  parallel_for(ceil_div(rows, piece.rows) * across, [&](int64_t index, int thread) {
    const int64_t row = index / across * piece.rows;
    const int64_t column = index % across * piece.columns;
    multiply_piece(input, residual, {row, std::min(rows, row + piece.rows)},
                   {column, std::min(columns, column + piece.columns)}, io.outputs[0].data,
                   scratch().of(io.scratch, thread));
  });
}

void NarrowGemm::multiply(const uint8_t* matrix, int64_t rows, void* output, float* scratch) const {
  const int64_t columns = weights_->layout.columns;
  for (int64_t row = 0; row < rows; row += kMostPieceRows) {
    for (int64_t column = 0; column < columns; column += kMostPieceColumns) {
      multiply_piece(RowsOf(matrix, depth_), {}, {row, std::min(rows, row + kMostPieceRows)},
                     {column, std::min(columns, column + kMostPieceColumns)}, output, scratch);
    }
  }
}

Step NarrowGemm::step(const Signature& signature, std::optional<Window> window) const {
  const auto run_on = [this, window]<class Element>(const Operands& io, const Element* padding) {
    run(window ? RowsOf(*window, io, padding)
               : RowsOf(io.inputs[kInput].as<const Element>(), depth_),
        io);
  };
  const auto run_any = [this, run_on](const Operands& io) {
    words_ == Words::kBF16 ? run_on(io, static_cast<const float*>(nullptr))
                           : run_on(io, padding_.data());
  };
  return {(window ? "gemm_windows_" : "gemm_") + name_, run_any, scratch().bytes(signature.threads),
          kResidual};
}

Kernel narrow_kernel(const Op& op, NarrowGemm gemm) {
  return [op, gemm = std::move(gemm)](const Signature& signature) {
    return gemm.step(signature, window_to_gather(op, signature));
  };
}

}  // namespace boxcar::cpu
