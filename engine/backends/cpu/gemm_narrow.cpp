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

}  // namespace

Words words_for(const Loops& loops, bool fit_bytes) {
  return !loops.vnni ? Words::kShorts : fit_bytes ? Words::kBytes : Words::kVnniShorts;
}

template <class Word>
NarrowGemm::Weights NarrowGemm::pack(int64_t columns, int64_t block_words, const Word& word) const {
  const int64_t words = ceil_div(depth_, factors_in(words_));
  const PackedMatrix layout(loops_.gemm, words, columns,
                            std::min(words, even_part(words, kMostBlockWords, block_words)));
  Weights weights{layout, Tensor(f32({layout.size()})), Tensor::zeros({layout.padded_columns})};
  parallel_for(layout.panels(), [&](int64_t panel, int) {
    layout.pack_panel(panel, weights.data.as<float>(), word);
  });
  return weights;
}

NarrowGemm::NarrowGemm(const Site& site, const CodedWeights& weights, const Grid* output,
                       int64_t block_words)
    : words_(words_for(site.loops, weights.fit_bytes)),
      name_(site.loops.name(site.loops.vnni ? "int8_vnni" : "int8")),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(depth_of(site)),
      ending_(layer_ending(site, weights.sums(site), output)) {
  padding_ = zero_pixels(weights.input, weights.channels, weights.taps);
  const auto pack_codes = [&](const Tensor& /*floats*/) {
    Weights packed =
        pack(std::ssize(weights.steps), block_words, [&](int64_t index, int64_t column) {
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
  weights_ = site.weights.packed(site.node.inputs[kWeight],
                                 form_on_grid("int8/" + std::to_string(block_words), weights.input),
                                 pack_codes);
}

NarrowGemm::NarrowGemm(const Site& site)
    : words_(Words::kBF16),
      name_(site.loops.name("bf16")),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(depth_of(site)),
      ending_(layer_ending(site, float_sums(site), nullptr)) {
  weights_ = site.weights.packed(site.node.inputs[kWeight], "bf16", [&](const Tensor& weight) {
    const std::vector<int64_t> places = places_in_filter(weight);
    return pack(weight.dim(0), simd::kSparseDepth, [&](int64_t index, int64_t column) {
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

// A tile's words, its rows as they are gathered, and the sums.
ThreadScratch NarrowGemm::scratch() const {
  const PackedMatrix& layout = weights_->layout;
  const int64_t rows = layout.block_depth < layout.depth ? kMostPieceRows : kTileRows;
  return {2 * kTileRows * row_words() + rows * std::min(kMostPieceColumns, layout.padded_columns)};
}

/// They lie in `buffer`, unless they are in the input already. `spare` has room for as many floats
/// as there are factors.
template <class Element>
const float* NarrowGemm::words_of(const RowsOf<Element>& input, int64_t row, Interval words,
                                  float* buffer, float* spare) const {
  const int64_t factors = factors_in(words_);
  const int64_t count = std::min(words.end * factors, depth_) - words.first * factors;
  auto* gathered = reinterpret_cast<Element*>(loops_.make_words != nullptr ? spare : buffer);
  const Element* part = input.part(row, words.first * factors, count, gathered);
  if (loops_.make_words != nullptr) {
    loops_.make_words(part, count, buffer);
  } else if (count % factors == 0 && reinterpret_cast<uintptr_t>(part) % sizeof(float) == 0) {
    return reinterpret_cast<const float*>(part);
  } else if (part != gathered) {
    std::memcpy(buffer, part, count);
  }
  return buffer;
}

template <class Element>
void NarrowGemm::take_tile(const RowsOf<Element>& input, Interval rows, Interval words,
                           simd::GemmRows& tile, float* scratch) const {
  const int64_t height = rows.end - rows.first;
  const int64_t depth = weights_->layout.depth;
  const int64_t stride = depth * factors_in(words_);
  const int64_t room = row_words();
  float* spare = scratch + kTileRows * room;
  const bool makes_words = loops_.make_words != nullptr;

  // Short rows are dear one by one, so those that can lie end to end are taken at once. Whatever
  // follows a gathered row in its last word meets weights of zero.
  const void* all = nullptr;
  int64_t count = height * stride;
  if (words.end - words.first == depth) {
    if (makes_words && input.stride() == stride) all = input.part(rows.first, 0, count, nullptr);
    if constexpr (std::is_same_v<Element, uint8_t>) {
      auto* gathered = reinterpret_cast<uint8_t*>(makes_words ? spare : scratch);
      if (input.gather_short(rows.first, height, stride, gathered)) {
        all = gathered;
        count = round_up(count, 2 * simd::kWidestLanes);
      }
    }
  }
  if (all != nullptr && makes_words) loops_.make_words(all, count, scratch);
  for (int64_t r = 0; r < height; ++r) {
    tile.a[r] = all != nullptr ? scratch + r * depth
                               : words_of(input, rows.first + r, words, scratch + r * room, spare);
  }
  std::fill(tile.a.begin() + height, tile.a.end(), tile.a[height - 1]);
  tile.a_ahead = makes_words ? 0 : kTileRows * input.stride() / factors_in(words_);
}

template <class Element>
void NarrowGemm::finish(const Job<Element>& job, Interval rows, Interval columns, const float* sums,
                        int64_t stride) const {
  std::array<simd::RescaleRow, kTileRows> results;
  for (int64_t row = rows.first; row < rows.end;) {
    size_t count = 0;
    for (; count < results.size() && row < rows.end; ++row, sums += stride) {
      const int64_t element = row * weights_->layout.columns + columns.first;
      results[count++] = {sums, job.residual.at(row, columns.first),
                          static_cast<std::byte*>(job.output) + element * ending_.output_bytes()};
    }
    ending_({results.data(), count}, columns.first, columns.end - columns.first);
  }
}

template <class Element>
void NarrowGemm::multiply_piece(const Job<Element>& job, Interval rows, Interval columns,
                                float* scratch) const {
  const PackedMatrix& layout = weights_->layout;
  const auto* weights = weights_->data.as<const float>();
  float* sums = scratch + 2 * kTileRows * row_words();
  const bool one_block = layout.block_depth == layout.depth;

  simd::GemmRows tile;
  tile.columns = columns.end - columns.first;
  tile.bias = weights_->starts.as<float>() + columns.first;
  const int64_t stride = round_up(tile.columns, loops_.gemm.lanes);
  for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
    tile.depth = layout.depth_from(start);
    tile.b = weights + layout.offset(start, columns.first);
    tile.accumulate = start > 0;
    const int64_t next = start + tile.depth;
    WeightsAhead ahead(weights + layout.offset(next, columns.first),
                       layout.depth_from(next) * tile.columns, rows.end - rows.first);

    for (int64_t row = rows.first; row < rows.end; row += kTileRows) {
      const Interval own = {row, std::min(rows.end, row + kTileRows)};
      take_tile(job.input, own, {start, next}, tile, scratch);
      for (int64_t r = 0; r < kTileRows; ++r) {
        tile.c[r] =
            sums + (std::min(row + r, own.end - 1) - (one_block ? row : rows.first)) * stride;
      }
      tile.b_ahead = ahead.take();
      loops_.gemm.multiply(tile);
      if (next == layout.depth) finish(job, own, columns, tile.c[0], stride);
    }
  }
}

template <class Element>
void NarrowGemm::run_dense(const Job<Element>& job, const Operands& io) const {
  const int64_t columns = weights_->layout.columns;
  const Piece piece =
      piece_for(weights_->layout, job.rows, ThreadScope::threads(), kMostPieceColumns);
  const int64_t across = ceil_div(columns, piece.columns);
  parallel_for(ceil_div(job.rows, piece.rows) * across, [&](int64_t index, int thread) {
    const int64_t row = index / across * piece.rows;
    const int64_t column = index % across * piece.columns;
    multiply_piece(job, {row, std::min(job.rows, row + piece.rows)},
                   {column, std::min(columns, column + piece.columns)},
                   scratch().of(io.scratch, thread));
  });
}

template <class Element>
bool NarrowGemm::run_if_sparse(const Job<Element>& job, const Operands& io) const {
  if (sparse_scratch(weights_->layout, loops_.sparse).floats == 0) return false;
  const auto words = [&](int64_t row, int64_t first, int64_t count, float* buffer) {
    return words_of(job.input, row, {first, first + count}, buffer, buffer + count);
  };
  const auto finish_block = [&](Interval rows, Interval columns, const float* sums) {
    finish(job, rows, columns, sums, columns.end - columns.first);
  };
  return multiply_if_sparse(
      {layer(), loops_.sparse, job.rows, words, factors_in(words_), io, {}, nullptr, finish_block});
}

void NarrowGemm::multiply(const uint8_t* matrix, int64_t rows, void* output, float* scratch) const {
  const Job<uint8_t> job{{matrix, depth_}, rows, {}, output};
  const int64_t columns = weights_->layout.columns;
  for (int64_t row = 0; row < rows; row += kMostPieceRows) {
    for (int64_t column = 0; column < columns; column += kMostPieceColumns) {
      multiply_piece(job, {row, std::min(rows, row + kMostPieceRows)},
                     {column, std::min(columns, column + kMostPieceColumns)}, scratch);
    }
  }
}

void NarrowGemm::spread(const uint8_t* matrix, int64_t rows, void* output,
                        const Operands& io) const {
  run_dense<uint8_t>({{matrix, depth_}, rows, {}, output}, io);
}

Step NarrowGemm::step(const Signature& signature, std::optional<Window> window) const {
  const auto run_on = [this, window]<class Element>(const Operands& io, const Element* padding) {
    const Job<Element> job{window ? RowsOf(*window, io, padding)
                                  : RowsOf(io.inputs[kInput].as<const Element>(), depth_),
                           io.live_elements() / weights_->layout.columns, Residual(io),
                           io.outputs[0].data};
    if (job.rows > 0 && !run_if_sparse(job, io)) run_dense(job, io);
  };
  const auto run = [this, run_on](const Operands& io) {
    words_ == Words::kBF16 ? run_on(io, static_cast<const float*>(nullptr))
                           : run_on(io, padding_.data());
  };
  const ThreadScratch either{
      std::max(scratch().floats, sparse_scratch(weights_->layout, loops_.sparse).floats)};
  return {(window ? "gemm_windows_" : "gemm_") + name_, run, either.bytes(signature.threads),
          kResidual};
}

Kernel narrow_kernel(const Op& op, NarrowGemm gemm) {
  return [op, gemm = std::move(gemm)](const Signature& signature) {
    return gemm.step(signature, window_to_gather(op, signature));
  };
}

}  // namespace boxcar::cpu
