#include "preprocessing/decode/codecs/jpeg_huffman.h"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace boxcar {
namespace {

using Symbol = JpegHuffmanTable::Symbol;

constexpr size_t kWindowBytes = size_t{16} << 10U;
/// A coefficient has up to 16 bits of code and 15 of value. The rest is for reading ahead.
constexpr size_t kBlockBytes = 64 * 4 + 16;

/// Where each coefficient lies in its block, in the order that they are coded: along the
/// diagonals, to and fro.
constexpr std::array<uint8_t, 64> kZigzag = [] {
  std::array<uint8_t, 64> places{};
  size_t count = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 == 1 ? i : diagonal - i;
      const int column = diagonal - row;
      if (row < 8 && column < 8) places[count++] = static_cast<uint8_t>(8 * row + column);
    }
  }
  return places;
}();

Symbol make_symbol(unsigned code_bits, unsigned byte) {
  const unsigned zeros = byte >> 4U;
  const unsigned value_bits = byte & 15U;
  const bool ends_block = value_bits == 0 && zeros != 15;
  return {static_cast<uint8_t>(code_bits + value_bits), static_cast<uint8_t>(code_bits),
          static_cast<uint8_t>(value_bits), static_cast<uint8_t>(ends_block ? 0 : zeros + 1)};
}

/// Holds the next bits at the top of a word.
class BitReader {
 public:
  BitReader(const uint8_t* bytes, size_t bit) : next_(bytes + bit / 8) {
    refill();
    skip(bit % 8);
  }

  size_t position(const uint8_t* bytes) const { return 8 * (next_ - bytes) - count_; }

  /// Takes a code and its value. A code that the table lacks takes no bits and ends the block.
  [[gnu::always_inline]] const Symbol& read(const JpegHuffmanTable& table, int& value) {
    // At least 25 bits are left, so the look-up need not wait for the refill.
    const Symbol* symbol = &table.quick(bits_);
    refill();
    if (symbol->code_bits == 0) [[unlikely]]
      symbol = &table.slow(bits_);
    const uint64_t after_code = bits_ << symbol->code_bits;
    const auto raw = static_cast<unsigned>(after_code >> 1U >> (63U - symbol->value_bits));
    // A value that begins with 0 is negative.
    const unsigned if_negative = static_cast<unsigned>(after_code >> 63U) - 1;
    value = static_cast<int>(raw - (((1U << symbol->value_bits) - 1) & if_negative));
    skip(symbol->all_bits);
    return *symbol;
  }

 private:
  /// To 56 bits or more. The bits below those are the true ones too, so adding them again is
  /// harmless.
  void refill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof(word));
    bits_ |= be64toh(word) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56U;
  }
  void skip(unsigned bits) {
    bits_ <<= bits;
    count_ -= bits;
  }

  const uint8_t* next_;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

}  // namespace

JpegHuffmanTable::JpegHuffmanTable(std::span<const uint8_t, 16> counts,
                                   std::span<const uint8_t, 256> symbols) {
  size_t start = 0;  // The next code, with zeros after it up to 16 bits.
  size_t index = 0;
  for (unsigned length = 1; length <= 16; ++length) {
    const size_t span = size_t{1} << (16 - length);
    if (length == kQuickBits + 1) first_slow_ = start;
    for (unsigned i = 0; i < counts[length - 1]; ++i, start += span) {
      if (index == symbols.size() || start + span > size_t{1} << 16U) return;
      const Symbol symbol = make_symbol(length, symbols[index++]);
      if (length > kQuickBits) {
        slow_.insert(slow_.end(), span, symbol);
      } else {
        std::fill_n(&quick_[start >> (16 - kQuickBits)], span >> (16 - kQuickBits), symbol);
      }
    }
  }
}

const Symbol& JpegHuffmanTable::slow(uint64_t bits) const {
  static constexpr Symbol kNone;
  const size_t index = (bits >> 48U) - first_slow_;
  return index < slow_.size() ? slow_[index] : kNone;
}

JpegScan::JpegScan(std::string_view data, std::vector<Block> blocks, unsigned restart_interval)
    : data_(data),
      blocks_(std::move(blocks)),
      restart_interval_(restart_interval),
      units_left_(restart_interval),
      unit_bytes_(kBlockBytes * blocks_.size()),
      window_(kWindowBytes + unit_bytes_) {}

void JpegScan::fill_window() {
  const size_t used = next_bit_ / 8;
  std::memmove(window_.data(), window_.data() + used, filled_ - used);
  filled_ -= used;
  next_bit_ %= 8;
  while (filled_ < kWindowBytes && !at_marker_) {
    const std::string_view piece = data_.substr(0, kWindowBytes - filled_);
    const size_t plain = std::min(piece.find('\xFF'), piece.size());
    std::copy_n(piece.data(), plain, reinterpret_cast<char*>(window_.data()) + filled_);
    filled_ += plain;
    data_.remove_prefix(plain);
    if (plain == piece.size()) {
      at_marker_ = data_.empty();
    } else if (data_.size() > 1 && data_[1] == 0) {
      window_[filled_++] = 0xFF;
      data_.remove_prefix(2);
    } else {
      at_marker_ = true;
    }
  }
}

bool JpegScan::restart() {
  if (!at_marker_) fill_window();
  const auto marker = static_cast<char>(0xD0 + restarts_++ % 8);
  if (!at_marker_ || 8 * filled_ - next_bit_ >= 8 || data_.size() < 2 || data_[1] != marker) {
    return false;
  }
  data_.remove_prefix(2);
  units_left_ = restart_interval_;
  last_dc_ = {};
  filled_ = next_bit_ = 0;
  at_marker_ = false;
  return true;
}

bool JpegScan::read_unit(Coefficients* const* blocks) {
  if (restart_interval_ > 0) {
    if (units_left_ == 0 && !restart()) return false;
    --units_left_;
  }
  if (!at_marker_ && filled_ - next_bit_ / 8 < unit_bytes_) fill_window();

  BitReader reader(window_.data(), next_bit_);
  for (const Block& block : blocks_) {
    int16_t* const out = **blocks++;
    int value = 0;
    if (reader.read(*block.dc, value).code_bits == 0) return false;
    out[0] = static_cast<int16_t>(last_dc_[block.component] += value);
    const JpegHuffmanTable& table = *block.ac;
    for (size_t place = 0; place < 63;) {
      const Symbol& symbol = reader.read(table, value);
      if (symbol.step == 0) {
        if (symbol.code_bits == 0) return false;
        break;
      }
      place += symbol.step;
      if (place > 63) return false;
      out[kZigzag[place]] = static_cast<int16_t>(value);
    }
  }
  // Past the data's end lie stale bytes, which only a unit that is cut short depends on.
  next_bit_ = reader.position(window_.data());
  return next_bit_ <= 8 * filled_;
}

}  // namespace boxcar
