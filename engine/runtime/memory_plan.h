#pragma once

#include <cstddef>
#include <span>

namespace boxcar {

/// Memory that is in use from step `first` through step `last`.
struct Slot {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
  size_t offset = 0;
};

/// Sets each slot's offset, so that no two that are in use at once overlap, and returns the bytes
/// that they need together.
size_t place_slots(std::span<Slot> slots);

}  // namespace boxcar
