#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/tensor.h"

namespace boxcar {

/// A state dict that a builder takes its tensors from. What is left over was unused.
class Weights {
 public:
  explicit Weights(NamedTensors tensors);

  /// Gives each tensor the name that builders know it by. Messages keep the file's name.
  void rename(const std::function<std::string(std::string)>& new_name);

  std::vector<std::string> names() const;
  bool has(std::string_view name) const { return entries_.contains(name); }
  bool has_prefix(std::string_view prefix) const;
  /// How many modules `list` has: one more than the largest N among the names "list.N.*".
  int count(const std::string& list) const;

  /// These fail, naming the tensor, if it is missing or has another rank.
  Shape shape(const std::string& name, int rank) const;
  /// For a buffer that is only evidence. It stays, and need not be finite.
  Tensor look_at(const std::string& name, int rank) const;
  /// It also has to be finite. A tensor can be taken once.
  Tensor take(const std::string& name, int rank);

  /// Lets go of the tensors whose names start so, which then do not count as unused. Returns
  /// whether there were any.
  bool discard(std::string_view prefix);

  int64_t taken_elements() const { return taken_elements_; }
  std::vector<std::string> unused() const;

 private:
  struct Entry {
    std::string name_in_file;
    Tensor tensor;
  };

  std::map<std::string, Entry, std::less<>> entries_;
  int64_t taken_elements_ = 0;
};

/// `name` with the first `from` in it, if any, changed to `to`.
std::string replaced(std::string name, std::string_view from, std::string_view to);

}  // namespace boxcar
