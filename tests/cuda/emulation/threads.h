#pragma once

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
};
inline Position running;

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& body);

/// Waits for all the block's threads, and returns whether any voted.
bool meet_block(bool vote);
/// Waits for all the warp's lanes, and returns the value of the one whose number differs in `bits`.
uint64_t meet_warp(uint64_t value, unsigned bits);

}  // namespace boxcar::emulation
