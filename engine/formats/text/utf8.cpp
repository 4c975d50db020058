#include "engine/formats/text/utf8.h"

#include <array>
#include <bit>

namespace boxcar {

bool is_utf8(std::string_view text) {
  constexpr std::array<unsigned, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    unsigned code = lead & (0x7fU >> length);
    for (int i = 1; i < length; ++i) {
      const unsigned next = at < text.size() ? static_cast<unsigned char>(text[at++]) : 0;
      if ((next & 0xc0U) != 0x80) return false;
      code = code << 6U | (next & 0x3fU);
    }
    if (code < kSmallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
      return false;
    }
  }
  return true;
}

}  // namespace boxcar
