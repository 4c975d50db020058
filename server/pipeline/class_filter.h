#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace boxcar {

/// Which of a model's classes a request wants.
class ClassFilter {
 public:
  static constexpr size_t kMostEntries = 10'000;

  /// Keeps every class.
  ClassFilter() = default;
  /// Each of `wanted` is one of `labels`, or failing that an index into them, in digits. Anything
  /// else is an error that offers the nearest label. If none is wanted, all are kept.
  ClassFilter(const std::vector<std::string>& wanted, const std::vector<std::string>& labels);

  /// By label id. Empty for all.
  const std::vector<bool>& kept() const { return kept_; }

 private:
  std::vector<bool> kept_;
};

}  // namespace boxcar
