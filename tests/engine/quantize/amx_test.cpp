#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "engine/backends/reference/reference_backend.h"
#include "engine/graph/builder.h"
#include "tests/engine/quantize/amx_model.h"
#include "tests/engine/quantize/narrow_backends.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

using simd::kAmxSide;
using simd::Words;
using testing::HasSubstr;

/// The model, and the processor's own tiles if it has them.
template <Words kWords>
std::vector<const simd::AmxLoops*> every_amx() {
  std::vector<const simd::AmxLoops*> all = {&kModelledAmx<kWords>};
  if (const simd::AmxLoops* own = simd::find_amx(kWords).loops) all.push_back(own);
  return all;
}

/// Random words that end where a page begins which cannot be touched.
class FencedWords {
 public:
  FencedWords(int64_t count, Random& random)
      : bytes_(round_up(count * 4, getpagesize())),
        pages_(static_cast<char*>(mmap(nullptr, bytes_ + getpagesize(), PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        first_(pages_ + bytes_ - count * 4) {
    mprotect(pages_ + bytes_, getpagesize(), PROT_NONE);
    for (int64_t i = 0; i < count * 4; ++i) first_[i] = static_cast<char>(random.between(0, 255));
  }
  ~FencedWords() { munmap(pages_, bytes_ + getpagesize()); }
  FencedWords(const FencedWords&) = delete;
  FencedWords& operator=(const FencedWords&) = delete;

  template <class Element = float>
  Element* as() const {
    return reinterpret_cast<Element*>(first_);
  }

 private:
  int64_t bytes_;
  char* pages_;
  char* first_;
};

TEST(Amx, TheModelFaultsWhereTheProcessorWould) {
  std::array<float, kAmxSide * kAmxSide> words{};
  AmxModel::release();
  EXPECT_THAT([&] { AmxModel::load<0>(words.data(), 64); }, FailsWith("not configured"));
  EXPECT_THAT([] { AmxModel::configure({.palette = 2}); }, FailsWith("palette"));
  simd::TileConfig config{.palette = 1, .row_bytes = {64, 32, 64}, .rows = {17, 16, 16}};
  EXPECT_THAT([&] { AmxModel::configure(config); }, FailsWith("shape"));
  config.rows[0] = 16;
  AmxModel::configure(config);
  EXPECT_THAT([&] { AmxModel::store<3>(words.data(), 64); }, FailsWith("no such tile"));
  EXPECT_THAT((AmxModel::dot_bytes<0, 1, 2>), FailsWith("do not match"));
  EXPECT_THAT((AmxModel::dot_bf16<0, 2, 2>), FailsWith("twice"));
  AmxModel::release();
}

TEST(Amx, SumsAreExactAndStayWithinTheirTiles) {
  constexpr int64_t kDepth = 48;
  Random random;
  for (const simd::AmxLoops* amx : every_amx<Words::kBytes>()) {
    for (const auto& [rows, columns] : {std::pair{1, 1}, {16, 17}, {17, 48}, {32, 64}, {31, 97}}) {
      const int64_t width = round_up(columns, kAmxSide);
      const FencedWords a(round_up(rows, kAmxSide) * kDepth, random);
      const FencedWords b(kDepth * width, random);
      const FencedWords c(round_up(rows, kAmxSide) * width, random);
      const FencedWords starts(width, random);
      const simd::AmxScope scope(*amx);
      amx->multiply({a.as(), kDepth, b.as(), c.as(), width, rows, kDepth, columns, starts.as()});

      for (int64_t i = 0; i < rows * columns; ++i) {
        const int64_t row = i / columns;
        const int64_t column = i % columns;
        const int64_t panel = column / 64 * 64;
        uint32_t sum = starts.as<uint32_t>()[column];
        for (int64_t k = 0; k < 4 * kDepth; ++k) {
          const int64_t word =
              panel * kDepth + k / 4 * std::min<int64_t>(64, width - panel) + column - panel;
          sum += a.as<uint8_t>()[row * 4 * kDepth + k] * b.as<int8_t>()[4 * word + k % 4];
        }
        ASSERT_EQ(c.as<uint32_t>()[row * width + column], sum) << row << ", " << column;
      }
    }
  }
}

struct SwappedOperands : AmxModel {
  template <int kC, int kA, int kB>
  static void dot_bytes() {
    AmxModel::dot_bytes<kC, kB, kA>();
  }
  template <int kC, int kA, int kB>
  static void dot_bf16() {
    AmxModel::dot_bf16<kC, kB, kA>();
  }
};

template <Words kWords>
void check_trial() {
  EXPECT_FALSE(simd::find_amx(kWords).failed_trial);
  EXPECT_TRUE(simd::agrees_with_vectors(kModelledAmx<kWords>));
  EXPECT_FALSE(simd::agrees_with_vectors(simd::AmxKernel<SwappedOperands, kWords>::loops()));
}

bool has_the_vectors() {
  const CpuOptions best;
  return best.set == InstructionSet::kAvx512 && best.vnni && has_bf16(best.set);
}

TEST(Amx, TheTrialPassesOnlyTilesThatAgreeWithTheVectors) {
  if (!has_the_vectors()) GTEST_SKIP() << "this processor has no AVX-512 BF16";
  check_trial<Words::kBytes>();
  check_trial<Words::kBF16>();
}

Tensor run_in_bf16(const simd::AmxLoops* amx, const Op& op, const std::vector<Tensor>& operands,
                   int threads) {
  GraphBuilder graph;
  const ValueId layer =
      graph.node("layer", op,
                 {graph.input("input", operands[0].type), graph.constant("weight", operands[1]),
                  graph.constant("bias", operands[2])});
  const CompiledModel model(std::move(graph).finish({layer}),
                            make_cpu_backend({.factors = Precision::kBF16, .amx = amx}), 1);
  Profiler profiler;
  Tensor result = run_on(model, {operands[0]}, threads, &profiler)[0];
  EXPECT_THAT(kernels_of(profiler), HasSubstr("bf16_amx"));
  return result;
}

TEST(Amx, Bf16LayersOfWholeNumbersAreExact) {
  if (!has_the_vectors()) GTEST_SKIP() << "this processor has no AVX-512 BF16";
  Random random;
  const auto check = [&](const Op& op, const Shape& input, const Shape& weight) {
    const auto whole = [&](const Shape& shape) {
      return random.whole(shape, -99, 99, DType::kF32);
    };
    const std::vector operands = {whole(input), whole(weight), whole({weight[0]})};
    const Tensor expected = evaluate(*make_reference_backend(), op, operands)[0];
    for (const simd::AmxLoops* amx : every_amx<Words::kBF16>())
      EXPECT_TRUE(are_close(run_in_bf16(amx, op, operands, 3), expected, 0));
  };
  check(Conv{{2, 1}, 1, Activation::kRelu}, {2, 9, 8, 7}, {21, 9, 3, 3});
  check(Conv{{1, 1}}, {1, 16, 4, 19}, {16, 16, 3, 3});  // It would suit Winograd.
  check(Conv{{1, 1}}, {1, 74, 3, 15}, {5, 74, 3, 3});
  check(Linear{}, {8, 1101}, {70, 1101});
}

TEST(Amx, ARowInBf16DoesNotDependOnItsPlaceOrItsNeighbours) {
  if (!has_the_vectors()) GTEST_SKIP() << "this processor has no AVX-512 BF16";
  constexpr int64_t kRows = 39;
  constexpr int64_t kColumns = 18;
  Random random;
  for (const int64_t depth : {71, 701}) {
    const Tensor row = random.uniform({1, depth});
    const Tensor weight = random.weight({kColumns, depth});
    const Tensor bias = random.uniform({kColumns});
    const Tensor batch = Tensor::zeros({kRows, depth});
    for (int64_t i = 0; i < kRows * depth; ++i)
      batch.as<float>()[i] = i / depth % 2 == 0 ? row.as<float>()[i % depth] : NAN;
    for (const simd::AmxLoops* amx : every_amx<Words::kBF16>()) {
      const Tensor alone = run_in_bf16(amx, Linear{}, {row, weight, bias}, 1);
      const Tensor together = run_in_bf16(amx, Linear{}, {batch, weight, bias}, 3);
      for (int64_t i = 0; i < kRows * kColumns; ++i) {
        if (i / kColumns % 2 != 0) continue;
        ASSERT_EQ(together.as<float>()[i], alone.as<float>()[i % kColumns]) << "at " << i;
      }
    }
  }
}

TEST(Amx, OnlyBf16OnIntelsVectorsGetsAWarning) {
  if (!has_the_vectors()) GTEST_SKIP() << "this processor has no AVX-512 BF16";
  EXPECT_THAT(cpu_warnings({}), testing::IsEmpty());
  EXPECT_THAT(cpu_warnings({.factors = Precision::kInt8, .amx = nullptr}), testing::IsEmpty());
  EXPECT_THAT(cpu_warnings({.factors = Precision::kBF16, .amx = &kModelledAmx<Words::kBF16>}),
              testing::IsEmpty());
  std::ifstream file("/proc/cpuinfo");
  const std::string about(std::istreambuf_iterator<char>(file), {});
  EXPECT_THAT(cpu_warnings({.factors = Precision::kBF16, .amx = nullptr}),
              testing::SizeIs(about.find("GenuineIntel") == std::string::npos ? 0 : 1));
}

}  // namespace
}  // namespace boxcar
