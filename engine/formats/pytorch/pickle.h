#pragma once

#include <cstddef>
#include <deque>
#include <streambuf>
#include <vector>

#include "engine/formats/pytorch/pickled.h"

namespace boxcar {

inline constexpr size_t kMaxPickleBytes = size_t{512} << 20U;

/// One pickle of protocol 2 to 5, read as data: nothing is imported and nothing is called.
/// Reading does not recurse, and its memory is bounded. Immutable.
class Pickle {
 public:
  /// Leaves `input` just past the pickle's end.
  explicit Pickle(std::streambuf& input);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }
  /// Every object, in no useful order.
  const std::deque<Pickled>& objects() const { return objects_; }

 private:
  std::deque<Pickled> objects_;
  const Pickled* root_;
};

}  // namespace boxcar
