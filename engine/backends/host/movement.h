#pragma once

#include "engine/backends/host/block.h"
#include "engine/backends/kernel.h"
#include "engine/graph/op.h"

// The operators that are copies of blocks, in any backend's memory. They take any layout, but a
// reshaped output is plain.

namespace boxcar::host {

struct Mover {
  /// As host::copy.
  std::function<void(const Block& from, const Block& to)> copy;
  void* zero = nullptr;  ///< Eight bytes of it.
};

void move(const Concat& op, const Operands& io, const Mover& mover);
void move(const Expand& op, const Operands& io, const Mover& mover);
void move(const Flatten& op, const Operands& io, const Mover& mover);
void move(const Pad& op, const Operands& io, const Mover& mover);
void move(const Reshape& op, const Operands& io, const Mover& mover);
void move(const Slice& op, const Operands& io, const Mover& mover);
void move(const Split& op, const Operands& io, const Mover& mover);
void move(const Squeeze& op, const Operands& io, const Mover& mover);
void move(const Tile& op, const Operands& io, const Mover& mover);
void move(const Transpose& op, const Operands& io, const Mover& mover);
void move(const Unsqueeze& op, const Operands& io, const Mover& mover);

template <class Known>
concept Moves = requires(const Known& op, const Operands& io) {
  host::move(op, io, Mover());
};

}  // namespace boxcar::host
