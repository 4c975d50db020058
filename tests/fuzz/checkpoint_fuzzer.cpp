#include "engine/models/checkpoint/weights_file.h"
#include "tests/fuzz/fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return boxcar::reads_or_refuses(data, size, boxcar::read_weights);
}
