#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// A value of a setting: what YAML, JSON and a pickle have in common.
///
/// The `as_` functions fail with "expected X, got Y", for the caller to add the key to.
class Datum {
 public:
  enum class Kind { kNull, kBool, kNumber, kString, kList, kMap };

  Datum() = default;
  /// `text` is how the file spelt it, so that the label 007 stays "007".
  static Datum boolean(bool value, std::string text = "");
  static Datum number(double value, std::string text = "");
  static Datum string(std::string value);
  static Datum list(std::vector<Datum> items);
  /// Keeps the order given; `keys` and `values` are equally long.
  static Datum map(std::vector<std::string> keys, std::vector<Datum> values);
  static Datum numbers(const std::vector<double>& values);
  static Datum strings(const std::vector<std::string>& values);

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::kNull; }
  bool is_number() const { return kind_ == Kind::kNumber; }
  bool is_list() const { return kind_ == Kind::kList; }
  bool is_map() const { return kind_ == Kind::kMap; }

  bool as_bool() const;
  double as_number() const;  ///< Finite.
  double as_number(double least, double most) const;
  int64_t as_int(int64_t least, int64_t most) const;
  const std::string& as_string() const;  ///< Any scalar's text.
  const std::vector<Datum>& as_list() const;

  /// A map's keys, and its value for one, or null if it lacks that key.
  const std::vector<std::string>& keys() const;
  const Datum* find(std::string_view key) const;

  /// As one line of YAML.
  std::string to_string() const;

 private:
  [[noreturn]] void mismatch(std::string_view expected) const;

  Kind kind_ = Kind::kNull;
  double number_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Datum> items_;
};

}  // namespace boxcar
