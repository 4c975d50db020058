#include "engine/runtime/memory_plan.h"

#include <algorithm>
#include <vector>

#include "engine/tensor/buffer.h"

namespace boxcar {

// Largest first, each in the lowest gap that holds it: small slots then fill what large ones leave.
size_t place_slots(std::span<Slot> slots) {
  std::vector<Slot*> waiting;
  for (Slot& slot : slots) {
    if (slot.bytes > 0) waiting.push_back(&slot);
  }
  std::stable_sort(waiting.begin(), waiting.end(),
                   [](const Slot* a, const Slot* b) { return a->bytes > b->bytes; });
  const auto end_of = [](const Slot* slot) {
    return (slot->offset + slot->bytes + kAlignment - 1) / kAlignment * kAlignment;
  };

  std::vector<const Slot*> placed;  // By offset.
  size_t total = 0;
  for (Slot* slot : waiting) {
    slot->offset = 0;
    for (const Slot* other : placed) {
      if (other->last < slot->first || other->first > slot->last) continue;
      if (end_of(slot) <= other->offset) break;
      slot->offset = std::max(slot->offset, end_of(other));
    }
    const auto by_offset = [](const Slot* a, const Slot* b) { return a->offset < b->offset; };
    placed.insert(std::upper_bound(placed.begin(), placed.end(), slot, by_offset), slot);
    total = std::max(total, end_of(slot));
  }
  return total;
}

}  // namespace boxcar
