#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/masks/mask.h"

// COCO's run lengths go down each column in turn, and the first counts pixels that are outside.

namespace boxcar {

/// Fails unless the counts are well formed, and cover the mask's size exactly.
std::vector<uint32_t> run_lengths(const Mask& mask);
Mask from_run_lengths(Size size, std::span<const uint32_t> lengths);

/// Compresses a mask as its strips come.
class RunWriter {
 public:
  explicit RunWriter(Size size) : mask_{size} {}

  void add(const Strip& strip);
  size_t bytes() const { return mask_.counts.size(); }
  Mask finish() &&;

 private:
  friend Mask from_run_lengths(Size size, std::span<const uint32_t> lengths);

  void write(int64_t length);
  void write_until(int64_t pixel) { write(pixel - written_); }

  Mask mask_;
  int64_t runs_ = 0;
  int64_t written_ = 0;     ///< Pixels.
  int64_t inside_end_ = 0;  ///< Of the run in hand, which the next column may go on with.
  int64_t last_ = 0;
  int64_t before_last_ = 0;
};

}  // namespace boxcar
