#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "engine/base/datum.h"

namespace boxcar {

/// Builds a Datum from a parser's events, and holds every format to the same limits on nesting
/// and size. Inside a mapping, keys and values arrive in turn. Not thread-safe.
class DatumBuilder {
 public:
  /// Adds a scalar, or a copy of something already built, which counts in full.
  void add(const Datum& value);
  /// Counts a copy that the caller keeps against the limits.
  void charge(const Datum& value) { count(value, 0); }
  void open_list() { open(false); }
  void open_map() { open(true); }
  /// Ends the innermost list or mapping. The result is valid until the next call.
  const Datum& close();

  /// Null if nothing was added.
  const Datum& result() const { return result_; }

 private:
  struct Open {
    bool is_map = false;
    std::vector<std::string> keys;
    std::vector<Datum> values;
    std::set<std::string> seen;
  };

  void open(bool is_map);
  void count(const Datum& value, size_t depth);
  void spend(size_t values, size_t depth);
  const Datum& place(Datum value);

  std::vector<Open> open_;
  Datum result_;
  size_t values_ = 0;
};

}  // namespace boxcar
