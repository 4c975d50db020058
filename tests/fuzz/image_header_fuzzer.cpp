#include "preprocessing/decode/decode.h"
#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return boxcar::reads_or_refuses([&] {
    boxcar::read_image_header({reinterpret_cast<const char*>(data), size});
  });
}
