#include "preprocessing/decode/codecs/png_metadata.h"

#include <zlib.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <string>

#include "preprocessing/decode/codecs/codec.h"
#include "preprocessing/decode/orientation.h"

namespace boxcar {
namespace {

/// Pillow's limit too.
constexpr size_t kMostTextBytes = size_t{1} << 20U;

constexpr std::string_view kExifKey = "exif";
constexpr std::string_view kRawExifKey = "Raw profile type exif";
constexpr std::string_view kXmpKey = "XML:com.adobe.xmp";

struct Chunk {
  std::string_view type;
  std::string_view body;

  /// Of a text, in any of its three kinds of chunk. Other chunks have none.
  std::string_view key() const {
    const bool is_text = type == "tEXt" || type == "zTXt" || type == "iTXt";
    return is_text ? body.substr(0, body.find('\0')) : std::string_view();
  }
};

/// The last chunk that is `wanted`, or an empty one.
template <class Wanted>
Chunk find_chunk(std::string_view file, const Wanted& wanted) {
  Chunk found;
  for (size_t at = 8; at + 12 <= file.size();) {
    const size_t length = big_endian(file, at, 4);
    const Chunk chunk{file.substr(at + 4, 4), file.substr(at + 8, length)};
    if (chunk.type == "IEND") break;
    if (wanted(chunk)) found = chunk;
    at += length + 12;
  }
  return found;
}

std::string_view body_of(std::string_view file, std::string_view type) {
  return find_chunk(file, [&](const Chunk& chunk) { return chunk.type == type; }).body;
}

/// What follows the first `count` separators, or nothing.
std::string_view after(std::string_view text, char separator, int count = 1) {
  for (; count > 0; --count) {
    const size_t at = text.find(separator);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + 1);
  }
  return text;
}

std::string inflated(std::string_view packed) {
  std::string text(kMostTextBytes, '\0');
  uLongf size = text.size();
  const int result = uncompress(reinterpret_cast<Bytef*>(text.data()), &size, unsigned_data(packed),
                                packed.size());
  text.resize(result == Z_OK || result == Z_BUF_ERROR ? size : 0);
  return text;
}

/// The start of the text under `key`, or "".
std::string text_of(std::string_view file, std::string_view key) {
  const auto [type, body] =
      find_chunk(file, [&](const Chunk& chunk) { return chunk.key() == key; });
  std::string_view text = after(body, '\0');
  if (text.size() < 2) return {};
  if (type == "zTXt") return inflated(text.substr(1));
  if (type == "iTXt") {
    const bool packed = text[0] != 0;
    text = after(text.substr(2), '\0', 2);  // A language, and the key in it.
    if (packed) return inflated(text);
  }
  return std::string(text.substr(0, kMostTextBytes));
}

/// ImageMagick's form: an empty line, a name, a length, and then lines of hexadecimal digits.
std::string raw_profile(std::string_view text) {
  std::string digits(after(text, '\n', 3));
  std::erase_if(digits, [](unsigned char c) { return std::isspace(c) != 0; });
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* pair = digits.data() + 2 * i;
    uint8_t byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return {};
    bytes[i] = static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

int png_orientation(std::string_view file) {
  std::string exif(body_of(file, "eXIf").substr(0, kMostTextBytes));
  if (exif.empty()) exif = text_of(file, kExifKey);
  if (exif.empty()) exif = raw_profile(text_of(file, kRawExifKey));
  return orientation_in(exif, text_of(file, kXmpKey));
}

int png_declared_bits(std::string_view file) {
  std::string_view channels = body_of(file, "sBIT");
  if (channels.size() == 2 || channels.size() == 4) channels.remove_suffix(1);  // The alpha's.
  int bits = 0;
  for (const unsigned char channel : channels) bits = std::max<int>(bits, channel);
  return bits <= 16 ? bits : 0;
}

std::string png_without_pixels(const ImageBytes& file) {
  constexpr size_t kHeaderEnd = 33;
  constexpr size_t kRoomForKey = 32;
  struct Place {
    std::string type;
    uint64_t body = 0;
    size_t length = 0;
  };
  std::map<std::string, Place> last;  // By type, or for a text by its key.
  for (uint64_t at = 8; at + 12 <= file.size();) {
    const std::string start = file.piece(at, 8 + kRoomForKey);
    if (start.size() < 8) fail_cut_off();
    const size_t length = big_endian(start, 0, 4);
    const Chunk chunk{std::string_view(start).substr(4, 4),
                      std::string_view(start).substr(8, length)};
    // Zeros are no chunk, and may go on for gigabytes in a file that was never finished.
    if (chunk.type == "IEND" || big_endian(start, 4, 4) == 0) break;
    const std::string_view key = chunk.key();
    if (chunk.type == "eXIf" || chunk.type == "sBIT" || key == kExifKey || key == kRawExifKey ||
        key == kXmpKey) {
      last[std::string(key.empty() ? chunk.type : key)] = {std::string(chunk.type), at + 8, length};
    }
    at += length + 12;
  }

  std::string kept = file.piece(0, kHeaderEnd);
  for (const auto& [name, place] : last) {
    const std::string body = file.piece(place.body, std::min(place.length, 2 * kMostTextBytes));
    for (const unsigned shift : {24U, 16U, 8U, 0U}) kept += static_cast<char>(body.size() >> shift);
    kept.append(place.type).append(body).append(4, '\0');  // Nothing here checks the checksum.
  }
  return kept;
}

}  // namespace boxcar
