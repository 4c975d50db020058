#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "engine/base/error.h"
#include "engine/formats/input_file.h"

namespace boxcar {

/// An Error that blames the input is a sound answer. Anything else ends the process.
template <class Read>
int reads_or_refuses(const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.code() == Code::kInternal) throw;
  }
  return 0;
}

/// Likewise for a reader of files, which gets these bytes as one.
template <class Read>
int reads_or_refuses(const uint8_t* data, size_t size, const Read& read) {
  static const int descriptor = memfd_create("input", 0);
  const auto length = static_cast<ssize_t>(size);
  if (ftruncate(descriptor, length) != 0 || pwrite(descriptor, data, size, 0) != length)
    std::abort();
  return reads_or_refuses([&] { read(InputFile(cat("/proc/self/fd/", descriptor))); });
}

}  // namespace boxcar
