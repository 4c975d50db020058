// A first layer reads three codes a pixel, so its windows do not lie in whole words. With a fourth
// code, whose weights are zeros, they do, and are multiplied where they lie.

#include <cstring>
#include <utility>

#include "engine/backends/cpu/conv.h"
#include "engine/backends/cpu/gemm_narrow.h"

namespace boxcar::cpu {
namespace {

constexpr int64_t kColours = 3;
constexpr int64_t kWord = 4;

CodedWeights with_fourth_channel(const CodedWeights& coded) {
  CodedWeights wide = coded;
  wide.channels = kWord;
  wide.codes.assign(coded.codes.size() / kColours * kWord, 0);
  for (int64_t i = 0; i < std::ssize(coded.codes); ++i)
    wide.codes[i / kColours * kWord + i % kColours] = coded.codes[i];
  if (wide.input.per_channel()) {
    wide.input.scales.push_back(1);
    wide.input.zeros.push_back(0);
  }
  return wide;
}

/// A pixel's fourth code is the first of the next, which makes each a single move.
void widen_pixels(const uint8_t* from, int64_t pixels, uint8_t* to) {
  if (pixels == 0) return;
  parallel_ranges(pixels - 1, kPieceFloats, [&](int64_t first, int64_t end) {
    const uint8_t* source = from + first * kColours;
    for (uint8_t* word = to + first * kWord; word < to + end * kWord;
         word += kWord, source += kColours)
      std::memcpy(word, source, kWord);
  });
  std::memcpy(to + (pixels - 1) * kWord, from + (pixels - 1) * kColours, kColours);
  to[pixels * kWord - 1] = 0;
}

}  // namespace

Kernel make_coded_stem(const Conv& op, const Site& site, const CodedWeights& coded) {
  if (coded.channels != kColours || coded.taps == 1) return {};
  const NarrowGemm gemm(site, with_fourth_channel(coded), site.output().grid.get());
  return [gemm, window = op.window](const Signature& given) {
    Signature wanted = given;
    TensorType& wide = wanted.inputs[kInput];
    wide.shape[1] = kWord;
    Step step = gemm.step(wanted, window);
    const size_t offset = round_up(static_cast<int64_t>(step.scratch_bytes), kAlignment);
    step.scratch_bytes = offset + wide.bytes();
    step.takes_part = [](const Part& part) { return part.is_output && takes_channels(part); };
    step.run = [run = std::move(step.run), wide, offset](const Operands& given) {
      Operands io = given;
      io.inputs[kInput] = {wide, io.scratch + offset};
      widen_pixels(given.inputs[kInput].as<uint8_t>(), io.rows() * wide.shape[2] * wide.shape[3],
                   io.inputs[kInput].as<uint8_t>());
      run(io);
    };
    return step;
  };
}

}  // namespace boxcar::cpu
