#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

// A kernel's threads, as fibers of the calling thread. Each runs as far as it can before the next
// starts, and their order turns round from block to block, so a missing barrier gives a wrong
// result. One grid runs at a time.

namespace boxcar::emulation {

[[noreturn]] void die(const char* mistake);
/// A mistake in the use of the GPU ends the process.
inline void expect(bool holds, const char* mistake) {
  if (!holds) die(mistake);
}

struct Position {
  unsigned block = 0;
  unsigned thread = 0;
  unsigned threads = 0;
  std::byte* shared = nullptr;
};
inline Position running;

/// Each block's shared memory starts as NaNs.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body,
              size_t shared_bytes = 0);

/// Waits for all the block's threads, and returns whether any voted.
bool meet_block(bool vote);

/// Something of each lane's.
using Lanes = std::array<void*, 32>;
/// Waits for all the warp's lanes. Then `together`, if it is not null, is called once.
void meet_warp(void* own, void (*together)(const Lanes&));

// Copies of 16 bytes to shared memory. Until one is waited for, its target holds NaNs. A null
// source gives zeros.
void start_copy(void* target, const void* source);
void end_copy_group();
void wait_for_copies(size_t groups_left);

}  // namespace boxcar::emulation
