#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// A Python object as a pickle describes it: an inert record. The Pickle that it came from owns
/// it and all that it points to, which may form cycles.
///
/// A look-up that finds nothing gives None, so that look-ups can be chained.
struct Pickled {
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,  ///< Also an integer too large for 64 bits, as NaN.
    kString,
    kBytes,
    kSequence,  ///< A list, a tuple or a set.
    kDict,
    kGlobal,      ///< A class or a function; `text` is "module.name".
    kObject,      ///< What calling `callee` with `arguments` would give.
    kPersistent,  ///< Something kept outside the pickle; `arguments` is its id.
  };

  Kind kind = Kind::kNone;
  bool keyed = false;  ///< `items` holds keys and values in turn: a dict or a subclass of one.
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<const Pickled*> items;
  const Pickled* callee = nullptr;
  const Pickled* arguments = nullptr;
  const Pickled* state = nullptr;

  bool is_none() const { return kind == Kind::kNone; }
  bool is_int() const { return kind == Kind::kInt; }
  bool is_string() const { return kind == Kind::kString; }

  /// A mapping's entries.
  size_t entries() const { return keyed ? items.size() / 2 : 0; }
  const Pickled& key(size_t entry) const { return item(2 * entry); }
  const Pickled& value(size_t entry) const { return item(2 * entry + 1); }

  /// For mappings that serve as records: only the first few hundred keys are compared.
  const Pickled& operator[](std::string_view name) const;
  const Pickled& item(size_t index) const;
  const Pickled& argument(size_t index) const;
  /// An object's __dict__, and one entry of it.
  const Pickled& attributes() const;
  const Pickled& attribute(std::string_view name) const { return attributes()[name]; }

  /// An object's class or factory as "module.name", and as "name".
  std::string_view class_path() const;
  std::string_view class_name() const;
};

/// What follows the last dot.
std::string_view last_part(std::string_view dotted);

}  // namespace boxcar
