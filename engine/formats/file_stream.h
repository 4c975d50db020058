#pragma once

#include <cstdint>
#include <streambuf>
#include <string>

#include "engine/formats/input_file.h"

namespace boxcar {

/// Reads a file from its start, for pickles whose length is not known beforehand.
class FileStream final : public std::streambuf {
 public:
  explicit FileStream(const InputFile& file) : file_(file) {}

  uint64_t position() const { return next_ - (egptr() - gptr()); }

 private:
  int_type underflow() override {
    block_ = file_.text(next_, size_t{64} << 10U);
    next_ += block_.size();
    setg(block_.data(), block_.data(), block_.data() + block_.size());
    return block_.empty() ? traits_type::eof() : traits_type::to_int_type(block_[0]);
  }

  const InputFile& file_;
  uint64_t next_ = 0;
  std::string block_;
};

}  // namespace boxcar
