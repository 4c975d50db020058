#include "engine/backends/cuda/library_calls.h"

#include <gtest/gtest.h>

#include "tests/cuda/backend/scoped.h"
#include "tests/cuda/emulation/machine.h"

namespace boxcar::cuda {
namespace {

using emulation::machine;

constexpr Product::Matrix kSquare{Precision::kF32, 4, 4, 4};

struct Worker {
  explicit Worker(Gpu& gpu) : stream(gpu), in(gpu.allocate(64)), out(gpu.allocate(64)) {}

  void multiply() {
    enqueue_call(state, Product{kSquare, kSquare, kSquare},
                 {.weights = in.data(), .input = in.data(), .result = out.data()});
  }

  Stream stream;
  LibraryState state{stream};
  Buffer in;
  Buffer out;
};

struct Kind {
  int capability;
  size_t cublas;
  bool may_overlap;
};

TEST(LibraryCalls, NeverOverlapWhereThatGivesWrongResults) {
  // A GPU's properties are read once, so each kind is another one.
  int index = 0;
  const Scoped several(machine().gpus, 6);
  for (const Kind& kind : {Kind{100, 130201, false},
                           {110, 120900, false},
                           {103, 130300, true},
                           {90, 130000, true},
                           {120, 130000, true}}) {
    const Scoped capability(machine().capability, kind.capability);
    const Scoped version(machine().cublas_version, kind.cublas);
    Gpu& gpu = Gpu::open(++index);
    Worker direct(gpu);
    Worker replaying(gpu);
    replaying.multiply();
    const auto replay = replaying.stream.capture([&] { replaying.multiply(); });
    ASSERT_NE(replay, nullptr);
    const int64_t before = machine().overlapping_calls;
    for (int round = 0; round < 5; ++round) {
      direct.multiply();
      replaying.stream.launch(*replay);
    }
    direct.stream.wait();
    replaying.stream.wait();
    EXPECT_EQ(machine().overlapping_calls > before, kind.may_overlap) << "sm_" << kind.capability;
  }
  Gpu::open(0).use();
}

}  // namespace
}  // namespace boxcar::cuda
