#include "engine/formats/onnx/python_names.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/base/ascii.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr const char* kExpected = "expected a Python list or dictionary of names";

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Datum parse() {
    const bool is_map = take("{");
    const bool is_tuple = !is_map && take("(");
    require(is_map || is_tuple || take("["), kExpected);
    const char* end = is_map ? "}" : is_tuple ? ")" : "]";
    std::vector<std::string> keys;
    std::vector<Datum> names;
    for (bool more = true; !take(end); more = take(",")) {
      require(more, kExpected);
      if (is_map) {
        keys.push_back(scalar());
        require(take(":"), kExpected);
      }
      names.push_back(Datum::string(scalar()));
    }
    return is_map ? Datum::map(std::move(keys), std::move(names)) : Datum::list(std::move(names));
  }

 private:
  bool take(std::string_view token) {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
    const bool found = text_.starts_with(token);
    if (found) text_.remove_prefix(token.size());
    return found;
  }

  std::string_view next(size_t count) {
    require(count > 0 && count <= text_.size(), kExpected);
    return std::exchange(text_, text_.substr(count)).substr(0, count);
  }

  uint32_t hexadecimal(size_t count) {
    const std::string_view digits = next(count);
    uint32_t code = 0;
    const char* end = digits.data() + digits.size();
    require(std::from_chars(digits.data(), end, code, 16).ptr == end, kExpected);
    return code;
  }

  void unescape(std::string& name) {
    const char letter = next(1)[0];
    if (letter == 'x' || letter == 'u' || letter == 'U') {
      char32_t code = hexadecimal(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
      // Some tools write JSON, which has two escapes for one such character.
      if (code >= 0xD800 && code < 0xDC00 && take("\\u")) {
        code = 0x10000 + (code - 0xD800) * 0x400 + (hexadecimal(4) - 0xDC00);
      }
      name += to_utf8({&code, 1});
      return;
    }
    const size_t known = std::string_view("\\'\"nrt").find(letter);
    if (known == std::string_view::npos) name += '\\';
    name += known == std::string_view::npos ? letter : "\\'\"\n\r\t"[known];
  }

  std::string scalar() {
    const char mark = take("'") ? '\'' : take("\"") ? '"' : '\0';
    if (mark == '\0') return std::string(next(text_.find_first_of(",:]})")));
    std::string name;
    for (char letter = next(1)[0]; letter != mark; letter = next(1)[0]) {
      if (letter == '\\') {
        unescape(name);
      } else {
        name += letter;
      }
    }
    return name;
  }

  std::string_view text_;
};

}  // namespace

Datum parse_python_names(std::string_view text) {
  return Parser(without_byte_order_mark(text)).parse();
}

}  // namespace boxcar
