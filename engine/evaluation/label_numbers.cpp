#include "engine/evaluation/label_numbers.h"

#include <charconv>
#include <cmath>

#include "engine/base/error.h"

namespace boxcar {

double parse_label_number(std::string_view text) {
  double value = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] =
      std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, value);
  if (error == std::errc() && end == last && std::isfinite(value)) return value;
  fail(Code::kInvalidArgument, "expected a number, got ", quote(text, 40),
       text.find(',') == std::string_view::npos
           ? ""
           : "; write decimals with a point, and put spaces between numbers");
}

}  // namespace boxcar
