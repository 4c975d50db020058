#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace boxcar {

/// One of a JPEG file's Huffman tables, for decoding.
class JpegHuffmanTable {
 public:
  /// A code, and the bits of a coefficient that follow it.
  struct Symbol {
    uint8_t all_bits = 0;
    uint8_t code_bits = 0;  ///< 0 if there is no such code.
    uint8_t value_bits = 0;
    /// How far it moves along the block: one more than its run of zeros, or 0 at the block's end.
    uint8_t step = 0;
  };

  /// `counts` are of the codes of 1 to 16 bits, and `symbols` are in the order of their codes.
  /// Codes that no prefix code could have are left out.
  JpegHuffmanTable(std::span<const uint8_t, 16> counts, std::span<const uint8_t, 256> symbols);

  static constexpr unsigned kQuickBits = 10;
  /// By the top kQuickBits of `bits`, if the code is no longer.
  const Symbol& quick(uint64_t bits) const { return quick_[bits >> (64 - kQuickBits)]; }
  /// For a longer code.
  const Symbol& slow(uint64_t bits) const;

 private:
  std::array<Symbol, size_t{1} << kQuickBits> quick_{};
  /// By 16 bits, counted from `first_slow_`. Long codes come last, and span few values.
  std::vector<Symbol> slow_;
  size_t first_slow_ = 0;
};

/// Reads the coefficients of a sequential JPEG's scan, about twice as fast as libjpeg-turbo
/// does, since no branch depends on a coefficient. It takes only a flawless scan.
class JpegScan {
 public:
  /// One of the 8x8 blocks that are coded together, as a unit.
  struct Block {
    const JpegHuffmanTable* dc = nullptr;
    const JpegHuffmanTable* ac = nullptr;
    int component = 0;  ///< From 0 to 3.
  };
  using Coefficients = int16_t[64];

  /// `data` follows the scan's header. `restart_interval` is in units, or 0 for none.
  JpegScan(std::string_view data, std::vector<Block> blocks, unsigned restart_interval);

  /// Reads the next unit into blocks that hold zeros. False at any flaw, which ends its use.
  bool read_unit(Coefficients* const* blocks);

 private:
  bool restart();
  void fill_window();

  std::string_view data_;  ///< What has not been in the window yet.
  std::vector<Block> blocks_;
  unsigned restart_interval_;
  unsigned units_left_;  ///< Until the next restart.
  unsigned restarts_ = 0;
  std::array<unsigned, 4> last_dc_{};

  /// The most that a unit's reads can span.
  size_t unit_bytes_;
  /// Data without its stuffed zeros, up to the next marker at most.
  std::vector<uint8_t> window_;
  size_t filled_ = 0;
  size_t next_bit_ = 0;
  bool at_marker_ = false;
};

}  // namespace boxcar
