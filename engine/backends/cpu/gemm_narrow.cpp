#include "engine/backends/cpu/gemm_narrow.h"

#include <cstring>
#include <utility>

#include "engine/backends/cpu/simd/amx.h"

namespace boxcar::cpu {
namespace {

using simd::kAmxSide;
using simd::kMostAmxRows;
using simd::kTileRows;
using simd::Words;

constexpr int64_t kMostBlockWords = 512;
// A tile's sums stay in L1 until they are rescaled.
constexpr int64_t kMostPieceColumns = 512;
constexpr int64_t kMostTilesAtOnce = 8;
constexpr int64_t kSumsAtOnce = kTileRows * kMostPieceColumns;
// AMX's rows stay in 48 KiB of L1 while the weights pass. A layer a little deeper than a block is
// left whole.
constexpr int64_t kMostAmxBlockWords = 256;
constexpr int64_t kMostAmxWholeWords = 320;

int64_t depth_of(const Site& site) {
  const TensorType& weight = site.input(kWeight).type;
  return weight.elements() / weight.shape[0];
}

/// A layer that is shallower than a tile is left to the vectors.
const simd::AmxLoops* amx_of(const Site& site, Words words, int64_t block_words) {
  const simd::AmxLoops* amx = site.loops.amx;
  const bool suits = amx != nullptr && amx->words == words && block_words % kAmxSide == 0 &&
                     depth_of(site) >= kAmxSide * factors_in(words);
  return suits ? amx : nullptr;
}

const char* int8_name(const Loops& loops) {
  return !loops.vnni ? "int8" : loops.set == InstructionSet::kBaseline ? "int8_dot" : "int8_vnni";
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
  const int64_t words = round_up(depth_in_words(), amx_ != nullptr ? kAmxSide : 1);
  const int64_t most = amx_ == nullptr               ? kMostBlockWords
                       : words <= kMostAmxWholeWords ? words
                                                     : kMostAmxBlockWords;
  const PackedMatrix layout(loops_.gemm, words, columns,
                            std::min(words, even_part(words, most, block_words)));
  Weights weights{layout, Tensor(f32({layout.size()})), Tensor::zeros({layout.padded_columns})};
  parallel_for(layout.panels(), [&](int64_t panel, int) {
    layout.pack_panel(panel, weights.data.as<float>(), word);
  });
  return weights;
}

NarrowGemm::NarrowGemm(const Site& site, const CodedWeights& weights, const Grid* output,
                       int64_t block_words)
    : words_(words_for(site.loops, weights.fit_bytes)),
      amx_(amx_of(site, words_, block_words)),
      name_(site.loops.name(amx_ != nullptr ? "int8_amx" : int8_name(site.loops))),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(weights.taps * weights.channels),
      ending_(layer_ending(site, weights.sums(site), output)),
      padding_(zero_pixels(weights.input, weights.channels, weights.taps)),
      wide_padding_(padding_.begin(), padding_.end()),
      does_every_cell_(!site.node.live_cells) {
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
      amx_(amx_of(site, words_, simd::kSparseDepth)),
      name_(site.loops.name(amx_ != nullptr ? "bf16_amx" : "bf16")),
      loops_(simd::narrow_gemm_loops(site.loops.set, words_)),
      depth_(depth_of(site)),
      ending_(layer_ending(site, float_sums(site), nullptr)),
      does_every_cell_(!site.node.live_cells) {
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

// A tile's words, its rows as they are gathered, for AMX a copy of more rows, and the sums.
ThreadScratch NarrowGemm::scratch() const {
  const PackedMatrix& layout = weights_->layout;
  if (amx_ != nullptr) {
    const int64_t rows = layout.block_depth < layout.depth ? kMostPieceRows : 1;
    return {(2 * kTileRows + kMostAmxRows) * row_words() +
            round_up(rows, kMostAmxRows) * std::min(kMostPieceColumns, layout.padded_columns)};
  }
  const int64_t rows = layout.block_depth < layout.depth ? kMostPieceRows : 0;
  return {2 * kTileRows * row_words() +
          std::max(kSumsAtOnce, rows * std::min(kMostPieceColumns, layout.padded_columns))};
}

ThreadScratch NarrowGemm::scratch_to_skip_zeros() const {
  const bool may = does_every_cell_ && amx_ == nullptr && loops_.sparse.multiply != nullptr;
  return may ? sparse_scratch(weights_->layout, loops_.sparse) : ThreadScratch{0};
}

/// They lie in `buffer`, unless they are in the input already. `spare` has room for as many floats
/// as there are factors.
template <class Element>
const float* NarrowGemm::words_of(const RowsOf<Element>& input, int64_t row, Interval words,
                                  float* buffer, float* spare) const {
  const int64_t factors = factors_in(words_);
  const int64_t count = std::min(words.end * factors, depth_) - words.first * factors;
  auto* gathered = reinterpret_cast<Element*>(makes_words<Element>() ? spare : buffer);
  const Element* part = input.part(row, words.first * factors, count, gathered);
  if (makes_words<Element>()) {
    loops_.make_words(part, count, buffer);
  } else if (count % factors == 0 && reinterpret_cast<uintptr_t>(part) % sizeof(float) == 0) {
    return reinterpret_cast<const float*>(part);
  } else if (part != gathered) {
    std::memcpy(buffer, part, count * sizeof(Element));
  }
  return buffer;
}

template <class Element>
void NarrowGemm::take_tiles(const RowsOf<Element>& input, const RowRange& rows, Interval words,
                            simd::GemmRows& tile, float* scratch) const {
  const int64_t factors = factors_in(words_);
  const int64_t length = words.end - words.first;
  if (!makes_words<Element>() && depth_ % factors == 0 && input.lies_in_words())
    return input.fill(tile, rows, words.first * factors, length * factors, scratch);

  const int64_t height = std::min<int64_t>(kTileRows, rows.end - rows.first);
  const int64_t depth = depth_in_words();
  const int64_t stride = depth * factors;
  const int64_t room = row_words();
  float* spare = scratch + kTileRows * room;

  // Short rows are dear one by one, so those that can lie end to end are taken at once. Whatever
  // follows a gathered row in its last word meets weights of zero.
  const void* all = nullptr;
  int64_t count = height * stride;
  if (length == depth && rows.listed == nullptr) {
    if (makes_words<Element>() && input.stride() == stride && stride == depth_)
      all = input.part(rows.first, 0, count, nullptr);
    if constexpr (std::is_same_v<Element, uint8_t>) {
      auto* gathered = reinterpret_cast<uint8_t*>(makes_words<Element>() ? spare : scratch);
      if (input.gather_short(rows.first, height, stride, gathered)) {
        all = gathered;
        count = round_up(count, 2 * simd::kWidestLanes);
      }
    }
  }
  if (all != nullptr && makes_words<Element>()) loops_.make_words(all, count, scratch);
  for (int64_t r = 0; r < height; ++r) {
    tile.a[r] = all != nullptr ? scratch + r * depth
                               : words_of(input, rows.pixel(r), words, scratch + r * room, spare);
  }
  std::fill(tile.a.begin() + height, tile.a.end(), tile.a[height - 1]);
  tile.depth = length;
  tile.runs = tile.lines = tile.tiles = 1;
  tile.a_ahead = 0;
}

template <class Element>
void NarrowGemm::finish(const Job<Element>& job, Interval rows, Interval columns, const float* sums,
                        int64_t stride) const {
  std::array<simd::RescaleRow, kMostTilesAtOnce * kTileRows> results;
  auto* output = static_cast<std::byte*>(job.output) + columns.first * ending_.output_bytes();
  const int64_t row_bytes = job.output_stride * ending_.output_bytes();
  for (int64_t row = rows.first; row < rows.end;) {
    size_t count = 0;
    for (; count < results.size() && row < rows.end; ++row, sums += stride) {
      const int64_t pixel = job.listed != nullptr ? job.listed[row] : row;
      results[count++] = {sums, job.residual.at(pixel, columns.first), output + pixel * row_bytes};
    }
    ending_({results.data(), count}, columns.first, columns.end - columns.first);
  }
}

template <class Element>
void NarrowGemm::multiply_piece(const Job<Element>& job, Interval rows, Interval columns,
                                float* scratch) const {
  if (amx_ != nullptr) return multiply_piece_on_amx(job, rows, columns, scratch);
  const PackedMatrix& layout = weights_->layout;
  const auto* weights = weights_->data.as<const float>();
  float* sums = scratch + 2 * kTileRows * row_words();

  simd::GemmRows tile;
  tile.columns = columns.end - columns.first;
  tile.bias = weights_->starts.as<float>() + columns.first;
  const int64_t stride = round_up(tile.columns, loops_.gemm.lanes);
  tile.c_step = kTileRows * stride;
  // In a layer of one block, a few tiles at a time are rescaled, and the next take their place.
  const int64_t at_once = layout.block_depth < layout.depth
                              ? rows.end - rows.first
                              : std::min(kSumsAtOnce / tile.c_step, kMostTilesAtOnce) * kTileRows;
  for (int64_t first = rows.first; first < rows.end; first += at_once) {
    const int64_t end = std::min(rows.end, first + at_once);
    for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
      const int64_t next = start + layout.depth_from(start);
      tile.b = weights + layout.offset(start, columns.first);
      tile.accumulate = start > 0;
      WeightsAhead ahead(weights + layout.offset(next, columns.first),
                         layout.depth_from(next) * tile.columns, end - first);
      for (RowRange own{first, end, job.listed}; own.first < end;
           own.first += tile.tiles * kTileRows) {
        take_tiles(job.input, own, {start, next}, tile, scratch);
        for (int64_t r = 0; r < kTileRows; ++r)
          tile.c[r] = sums + (std::min(own.first + r, end - 1) - first) * stride;
        tile.b_ahead = ahead.take(tile.tiles);
        loops_.gemm.multiply(tile);
      }
    }
    finish(job, {first, end}, columns, sums, stride);
  }
}

/// A tile's rows must lie evenly and be whole, so they are copied. The rows that fill the last tile
/// are whatever the scratch held, and their sums are never read.
template <class Element>
void NarrowGemm::multiply_piece_on_amx(const Job<Element>& job, Interval rows, Interval columns,
                                       float* scratch) const {
  const PackedMatrix& layout = weights_->layout;
  const auto* weights = weights_->data.as<const float>();
  const int64_t room = row_words();
  float* copies = scratch + 2 * kTileRows * room;
  float* sums = copies + kMostAmxRows * room;

  simd::GemmRows tile;
  simd::AmxProduct product{.a = copies, .a_stride = room, .columns = columns.end - columns.first};
  product.c_stride = round_up(product.columns, kAmxSide);
  const simd::AmxScope scope(*amx_);
  for (int64_t start = 0; start < layout.depth; start += layout.block_depth) {
    product.depth = layout.depth_from(start);
    product.b = weights + layout.offset(start, columns.first);
    product.starts = start == 0 ? weights_->starts.as<float>() + columns.first : nullptr;
    const int64_t next = start + product.depth;
    const Interval words{start, std::min(next, depth_in_words())};
    WeightsAhead ahead(weights + layout.offset(next, columns.first),
                       layout.depth_from(next) * product.columns, rows.end - rows.first);
    for (int64_t first = rows.first; first < rows.end; first += kMostAmxRows) {
      const int64_t end = std::min(rows.end, first + kMostAmxRows);
      for (RowRange own{first, end, job.listed}; own.first < end;
           own.first += tile.tiles * kTileRows) {
        take_tiles(job.input, own, words, tile, scratch);
        simd::copy_rows_for_amx(tile, std::min(tile.tiles * kTileRows, end - own.first),
                                copies + (own.first - first) * room, room);
      }
      // In a layer of one block, the next rows' sums take the place of these.
      const bool whole = layout.block_depth == layout.depth;
      product.c = whole ? sums : sums + (first - rows.first) * product.c_stride;
      product.rows = end - first;
      product.b_ahead = ahead.take(ceil_div(product.rows, kTileRows));
      amx_->multiply(product);
      if (next == layout.depth) finish(job, {first, end}, columns, product.c, product.c_stride);
    }
  }
}

template <class Element>
void NarrowGemm::run_dense(const Job<Element>& job, const Operands& io) const {
  const int64_t columns = weights_->layout.columns;
  Piece piece = piece_for(weights_->layout, job.rows, ThreadScope::threads(), kMostPieceColumns);
  if (amx_ != nullptr) piece.rows = round_up(piece.rows, kMostAmxRows);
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
  if (scratch_to_skip_zeros().floats == 0) return false;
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
  const int64_t columns = weights_->layout.columns;
  const Job<uint8_t> job{{matrix, depth_}, rows, {}, output, columns};
  for (int64_t row = 0; row < rows; row += kMostPieceRows) {
    for (int64_t column = 0; column < columns; column += kMostPieceColumns) {
      multiply_piece(job, {row, std::min(rows, row + kMostPieceRows)},
                     {column, std::min(columns, column + kMostPieceColumns)}, scratch);
    }
  }
}

void NarrowGemm::spread(const uint8_t* matrix, int64_t rows, void* output,
                        const Operands& io) const {
  run_dense<uint8_t>({{matrix, depth_}, rows, {}, output, weights_->layout.columns}, io);
}

template <class Element>
void NarrowGemm::run_on(const Operands& io, const std::optional<Window>& window,
                        const Element* padding) const {
  const int64_t columns = weights_->layout.columns;
  const auto cells = list_live_cells(io);
  const Job<Element> job{RowsOf<Element>::of_layer(window, io, depth_, padding),
                         cells ? std::ssize(*cells) : io.live_elements() / columns,
                         Residual(io),
                         io.outputs[0].data,
                         row_stride(io.outputs[0], columns),
                         cells ? cells->data() : nullptr};
  if (cells) io.count(std::max<int64_t>(job.rows * depth_ * columns, 1));
  if (job.rows > 0 && !run_if_sparse(job, io)) run_dense(job, io);
}

/// Windows overlap, so the whole input becomes halves of words once, in `room`.
void NarrowGemm::run_on_halves(const Operands& io, const Window& window, std::byte* room) const {
  const TensorView& input = io.inputs[kInput];
  const MapShape in(input);
  const int64_t run = in.pitch == in.channels ? in.width : 1;
  const int64_t lines = io.rows() * in.height;
  parallel_ranges(lines, lines_in_piece(lines), [&](int64_t first, int64_t end) {
    // Making words writes past them, which must not reach another thread's lines.
    std::vector<float> words(run * in.channels / 2 + simd::kWidestLanes);
    const bool overruns = run * in.channels % (2 * simd::kWidestLanes) != 0;
    for (int64_t pixel = first * in.width; pixel < end * in.width; pixel += run) {
      auto* to = reinterpret_cast<float*>(room) + pixel * in.channels / 2;
      loops_.make_words(input.as<std::byte>() + pixel * in.pitch * input.type.element_bytes(),
                        run * in.channels, overruns ? words.data() : to);
      if (overruns) std::memcpy(to, words.data(), run * in.channels * sizeof(uint16_t));
    }
  });
  Operands on_halves = io;
  on_halves.inputs[kInput] = {input.type, room};
  run_on(on_halves, window, wide_padding_.empty() ? nullptr : wide_padding_.data());
}

Step NarrowGemm::step(const Signature& signature, std::optional<Window> window) const {
  const ThreadScratch either{std::max(scratch().floats, scratch_to_skip_zeros().floats)};
  const size_t own_bytes = either.bytes(signature.threads);
  const TensorType& input = signature.inputs[kInput];
  const bool takes_halves = window && loops_.make_words != nullptr && input.shape[1] % 2 == 0 &&
                            depth_ > input.shape[1] && does_every_cell_;
  const auto run = [this, window, takes_halves, own_bytes](const Operands& io) {
    if (takes_halves) return run_on_halves(io, *window, io.scratch + own_bytes);
    words_ == Words::kBF16 ? run_on<float>(io, window, nullptr)
                           : run_on(io, window, padding_.data());
  };
  Step step{(window ? "gemm_windows_" : "gemm_") + name_, run,
            own_bytes + (takes_halves ? input.elements() * sizeof(uint16_t) : 0), kResidual};
  step.takes_part = layer_takes_part(signature, window);
  return step;
}

Kernel narrow_kernel(const Op& op, NarrowGemm gemm) {
  return [op, gemm = std::move(gemm)](const Signature& signature) {
    return gemm.step(signature, window_to_gather(op, signature));
  };
}

}  // namespace boxcar::cpu
