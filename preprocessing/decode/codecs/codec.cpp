#include "preprocessing/decode/codecs/codec.h"

#include "engine/base/error.h"

namespace boxcar {

void fail_cut_off() { fail(Code::kInvalidArgument, "is cut off"); }

// A library's message may hold bytes of the file.
void fail_damaged(std::string_view why) {
  fail(Code::kInvalidArgument, "is damaged or cut off: ", quote(why));
}

void fail_unsupported(std::string_view what) {
  fail(Code::kUnsupported, "is of a kind that is not supported: ", quote(what));
}

void fail_without_four_channels() {
  throw ErrorWithCure(Code::kInvalidArgument,
                      "does not have the four channels that the model takes; send a PNG or a TIFF "
                      "with RGB and a fourth channel, or a TIFF of four grey pages");
}

Size stored_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1) fail_damaged(cat("its size is ", width, 'x', height));
  if (width > kMaxImageSide || height > kMaxImageSide) {
    fail(Code::kTooLarge, "is ", width, 'x', height, ", and the limit is ", kMaxImageSide,
         " pixels a side");
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

uint32_t little_endian(std::string_view bytes, size_t offset, size_t size) {
  if (offset + size > bytes.size()) fail_cut_off();
  uint32_t value = 0;
  for (size_t i = size; i-- > 0;) value = value << 8U | unsigned_data(bytes)[offset + i];
  return value;
}

uint32_t big_endian(std::string_view bytes, size_t offset, size_t size) {
  if (offset + size > bytes.size()) fail_cut_off();
  uint32_t value = 0;
  for (size_t i = 0; i < size; ++i) value = value << 8U | unsigned_data(bytes)[offset + i];
  return value;
}

}  // namespace boxcar
