#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/tensor/tensor.h"

namespace boxcar {

/// How a file holds a tensor's elements. A kInteger is passed over, so its width is no matter;
/// the next three are read as floats. A kI64 is passed over too, unless it is a lone factor.
enum class Encoding { kF16, kBF16, kF32, kF64, kInteger, kU8, kI8, kI16, kI64 };

/// A run of bytes that one or more tensors view.
struct Storage {
  uint64_t position = 0;  ///< Whatever tells the file's reader where it is.
  uint64_t bytes = 0;
};

/// A tensor as its file describes it; nothing here is trusted yet.
struct StoredTensor {
  std::string name;
  Encoding encoding = Encoding::kF32;
  Storage storage;
  int64_t offset = 0;  ///< In elements, as are the strides.
  Shape shape;
  Shape strides;
};

/// Fills `bytes` with a whole storage. Several threads call it at once.
using ReadStorage = std::function<void(const Storage&, std::span<std::byte> bytes)>;

size_t size_of(Encoding encoding);

/// The floating-point tensors as contiguous float32, read on the current ThreadScope's threads.
/// Each storage that they need is read once, straight into its tensor where the two are alike.
/// `file_size` bounds the memory that they may claim.
NamedTensors read_tensors(const std::vector<StoredTensor>& stored, uint64_t file_size,
                          const ReadStorage& read);

}  // namespace boxcar
