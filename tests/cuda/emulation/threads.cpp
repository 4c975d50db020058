#include "tests/cuda/emulation/threads.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

// Not swapcontext(), which makes a system call each time. It saves the ABI's registers on the old
// stack, and takes them from the new. A new stack has kFrameWords, with where to start at
// kStartWord.
extern "C" void boxcar_switch_stack(void** old_top, void* new_top);
#ifdef __aarch64__
constexpr size_t kFrameWords = 20, kStartWord = 11;
asm(R"(
  .pushsection .text
  .globl boxcar_switch_stack
  .hidden boxcar_switch_stack
  .balign 4
boxcar_switch_stack:
  .irp pair, "d14, d15", "d12, d13", "d10, d11", "d8, d9", "x29, x30"
  stp \pair, [sp, -16]!
  .endr
  .irp pair, "x27, x28", "x25, x26", "x23, x24", "x21, x22", "x19, x20"
  stp \pair, [sp, -16]!
  .endr
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  .irp pair, "x19, x20", "x21, x22", "x23, x24", "x25, x26", "x27, x28"
  ldp \pair, [sp], 16
  .endr
  .irp pair, "x29, x30", "d8, d9", "d10, d11", "d12, d13", "d14, d15"
  ldp \pair, [sp], 16
  .endr
  ret
  .popsection
)");
#else
// Six registers, where to start, and a return address that leaves the stack aligned.
constexpr size_t kFrameWords = 8, kStartWord = 6;
asm(R"(
  .pushsection .text
  .globl boxcar_switch_stack
  .hidden boxcar_switch_stack
boxcar_switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  ret
  .popsection
)");
#endif

namespace boxcar::emulation {
namespace {

constexpr unsigned kWarp = 32;
constexpr size_t kStackWords = 8 << 10;

struct Context {
  void* top = nullptr;
  const void* bottom = nullptr;
  size_t bytes = 0;
};

enum class State { kReady, kAtWarp, kAtBlock, kDone };

/// It runs one thread to its end, and then another.
struct Fiber : Context {
  std::unique_ptr<void*[]> stack;
};

struct alignas(16) Chunk {
  std::byte bytes[16];
};

struct Copy {
  void* target;
  Chunk contents;
  size_t group;
};

struct Thread {
  State state = State::kReady;
  Fiber* fiber = nullptr;
  void* offered = nullptr;
  void (*together)(const Lanes&) = nullptr;
  std::vector<Copy> copies;
  size_t copy_groups = 0;
};

struct Grid {
  Context scheduler;
  const std::function<void()>* body = nullptr;
  std::array<Thread, 1024> threads;
  std::vector<Fiber*> idle;
  bool votes = false;
  bool outcome = false;
  bool backwards = false;
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): without it no test could run anyway.
Grid& grid = *new Grid;

void switch_to([[maybe_unused]] Context& from, const Context& to) {
#ifdef __SANITIZE_ADDRESS__
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.bottom, to.bytes);
  boxcar_switch_stack(&from.top, to.top);
  const bool on_fiber = &from != &grid.scheduler;
  __sanitizer_finish_switch_fiber(fake_stack, on_fiber ? &grid.scheduler.bottom : nullptr,
                                  on_fiber ? &grid.scheduler.bytes : nullptr);
#else
  boxcar_switch_stack(&from.top, to.top);
#endif
}

void pause(State state) {
  Thread& thread = grid.threads[running.thread];
  thread.state = state;
  switch_to(*thread.fiber, grid.scheduler);
}

[[noreturn]] void run_threads() {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(nullptr, &grid.scheduler.bottom, &grid.scheduler.bytes);
#endif
  while (true) {
    (*grid.body)();
    expect(grid.threads[running.thread].copies.empty(), "a thread ends with copies under way");
    pause(State::kDone);
  }
}

Fiber* take_fiber() {
  if (!grid.idle.empty()) {
    Fiber* fiber = grid.idle.back();
    grid.idle.pop_back();
    return fiber;
  }
  auto* fiber = new Fiber{{}, std::unique_ptr<void*[]>(new void*[kStackWords])};
  fiber->bottom = static_cast<void*>(fiber->stack.get());
  fiber->bytes = kStackWords * sizeof(void*);
  // Tops differ, or they would all fall in one set of the cache.
  static size_t made = 0;
  void** top = &fiber->stack[kStackWords - kFrameWords - made++ % 64 * 8];
  std::fill_n(top, kFrameWords, nullptr);
  top[kStartWord] = reinterpret_cast<void*>(run_threads);
  fiber->top = static_cast<void*>(top);
  return fiber;
}

unsigned in_turn(unsigned index, unsigned count) {
  return grid.backwards ? count - 1 - index : index;
}

size_t count_in(std::span<const Thread> threads, State state) {
  return std::ranges::count(threads, state, &Thread::state);
}

/// Until each of its lanes is done, or waits for the block.
void run_warp(unsigned first, unsigned count) {
  const std::span lanes(&grid.threads[first], count);
  while (true) {
    for (unsigned i = 0; i < count; ++i) {
      running.thread = first + in_turn(i, count);
      Thread& thread = grid.threads[running.thread];
      if (thread.fiber == nullptr) thread.fiber = take_fiber();
      switch_to(grid.scheduler, *thread.fiber);
      if (thread.state == State::kDone) grid.idle.push_back(std::exchange(thread.fiber, nullptr));
    }
    const size_t met = count_in(lanes, State::kAtWarp);
    if (met == 0) return;
    expect(met == kWarp, "only some of a warp's lanes reach a warp operation");
    Lanes offers;
    for (unsigned i = 0; i < kWarp; ++i) {
      expect(lanes[i].together == lanes[0].together, "a warp's lanes reach different operations");
      offers[i] = lanes[i].offered;
    }
    if (lanes[0].together != nullptr) lanes[0].together(offers);
  }
}

void run_block(unsigned threads) {
  const unsigned warps = (threads + kWarp - 1) / kWarp;
  while (true) {
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = in_turn(i, warps) * kWarp;
      run_warp(first, std::min(kWarp, threads - first));
    }
    const size_t met = count_in({grid.threads.data(), threads}, State::kAtBlock);
    if (met == 0) return;
    expect(met == threads, "only some of a block's threads reach a barrier");
    grid.outcome = std::exchange(grid.votes, false);
  }
}

}  // namespace

void die(const char* mistake) {
  std::fprintf(stderr, "emulated GPU: %s\n", mistake);
  std::abort();
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body,
              size_t shared_bytes) {
  std::vector<Chunk> shared((shared_bytes + sizeof(Chunk) - 1) / sizeof(Chunk));
  running.shared = reinterpret_cast<std::byte*>(shared.data());
  static bool blocks_backwards = false;
  blocks_backwards = !blocks_backwards;
  grid.body = &body;
  running.threads = threads;
  for (unsigned i = 0; i < blocks; ++i) {
    running.block = blocks_backwards ? blocks - 1 - i : i;
    grid.backwards = !grid.backwards;
    if (shared_bytes > 0) std::memset(running.shared, 0xFF, shared_bytes);
    run_block(threads);
  }
}

bool meet_block(bool vote) {
  grid.votes = grid.votes || vote;
  pause(State::kAtBlock);
  return grid.outcome;
}

void meet_warp(void* own, void (*together)(const Lanes&)) {
  Thread& thread = grid.threads[running.thread];
  thread.offered = own;
  thread.together = together;
  pause(State::kAtWarp);
}

void start_copy(void* target, const void* source) {
  Thread& thread = grid.threads[running.thread];
  expect(
      (reinterpret_cast<uintptr_t>(target) | reinterpret_cast<uintptr_t>(source)) % sizeof(Chunk) ==
          0,
      "a copy to shared memory is not aligned");
  thread.copies.push_back({target, source != nullptr ? *static_cast<const Chunk*>(source) : Chunk{},
                           thread.copy_groups});
  std::memset(target, 0xFF, sizeof(Chunk));
}

void end_copy_group() { ++grid.threads[running.thread].copy_groups; }

void wait_for_copies(size_t groups_left) {
  Thread& thread = grid.threads[running.thread];
  auto next = thread.copies.begin();
  for (; next != thread.copies.end() && next->group + groups_left < thread.copy_groups; ++next)
    *static_cast<Chunk*>(next->target) = next->contents;
  thread.copies.erase(thread.copies.begin(), next);
}

}  // namespace boxcar::emulation
