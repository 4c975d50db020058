#pragma once

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>

#include "preprocessing/draw/encode.h"

namespace boxcar {

inline std::string file_bytes(const Image& image, void (*write)(const Image&, std::FILE*)) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  if (!file) throw std::runtime_error("cannot make a temporary file");
  write(image, file.get());
  std::string bytes(std::ftell(file.get()), '\0');
  std::fseek(file.get(), 0, SEEK_SET);
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  return bytes;
}

inline std::string encode_jpeg(const Image& image) { return file_bytes(image, write_jpeg); }
inline std::string encode_png(const Image& image) { return file_bytes(image, write_png); }

}  // namespace boxcar
