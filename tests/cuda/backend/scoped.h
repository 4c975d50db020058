#pragma once

#include <type_traits>
#include <utility>

namespace boxcar {

/// Gives a variable another value for a while.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value)
      : variable_(variable), old_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  ~Scoped() { variable_ = old_; }

 private:
  T& variable_;
  T old_;
};

}  // namespace boxcar
