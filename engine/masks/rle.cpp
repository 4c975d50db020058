#include "engine/masks/rle.h"

#include <limits>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

// A number is written five bits to a character, lowest first, in two's complement. From the fourth
// on, it is the difference from the length two places before.
constexpr int kDigitBits = 5;
constexpr int kDigit = 0x1F;
constexpr int kSign = 0x10;
constexpr int kGoesOn = 0x20;
constexpr char kZero = '0';
constexpr int64_t kWholeRuns = 3;
constexpr int kMostBits = 35;

int64_t pixels_of(Size size) { return int64_t{size.height} * size.width; }

}  // namespace

std::vector<uint32_t> run_lengths(const Mask& mask) {
  std::vector<uint32_t> lengths;
  int64_t total = 0;
  int64_t number = 0;
  int bits = 0;
  for (const char character : mask.counts) {
    const int code = character - kZero;
    require(code >= 0 && code < 2 * kGoesOn && bits < kMostBits,
            "a mask's counts are not COCO's compressed run lengths");
    number |= int64_t{code & kDigit} << bits;
    bits += kDigitBits;
    if ((code & kGoesOn) != 0) continue;
    if ((code & kSign) != 0) number -= int64_t{1} << bits;
    if (std::ssize(lengths) >= kWholeRuns) number += lengths[lengths.size() - 2];
    require(number >= 0 && number <= std::numeric_limits<uint32_t>::max(),
            "a mask's counts have a run of ", number, " pixels");
    lengths.push_back(static_cast<uint32_t>(number));
    total += std::exchange(number, 0);
    bits = 0;
  }
  require(bits == 0 && total == pixels_of(mask.size), "a mask's counts cover ", total,
          " pixels, but its size is ", mask.size.width, 'x', mask.size.height);
  return lengths;
}

Mask from_run_lengths(Size size, std::span<const uint32_t> lengths) {
  RunWriter writer(size);
  for (const uint32_t length : lengths) writer.write(length);
  return std::move(writer.mask_);
}

void RunWriter::add(const Strip& strip) {
  const int64_t column = int64_t{strip.x} * mask_.size.height;
  if (runs_ == 0 || column + strip.top > inside_end_) {
    if (runs_ > 0) write_until(inside_end_);
    write_until(column + strip.top);
  }
  inside_end_ = column + strip.bottom;
}

Mask RunWriter::finish() && {
  if (runs_ > 0) write_until(inside_end_);
  if (written_ < pixels_of(mask_.size)) write_until(pixels_of(mask_.size));
  mask_.counts.shrink_to_fit();
  return std::move(mask_);
}

void RunWriter::write(int64_t length) {
  int64_t number = runs_++ < kWholeRuns ? length : length - before_last_;
  before_last_ = std::exchange(last_, length);
  written_ += length;
  for (bool goes_on = true; goes_on;) {
    const auto digit = static_cast<int>(number & kDigit);
    number >>= kDigitBits;
    goes_on = number != ((digit & kSign) != 0 ? -1 : 0);
    mask_.counts.push_back(static_cast<char>(kZero + digit + (goes_on ? kGoesOn : 0)));
  }
}

}  // namespace boxcar
