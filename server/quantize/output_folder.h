#pragma once

#include <filesystem>

#include "engine/quantize/write_quantized.h"

namespace boxcar {

/// Where a quantized model goes. No reader ever sees a part of a file there.
class OutputFolder {
 public:
  /// Fails now if it could not be written later. It has to be new or empty, or with `replace`, hold
  /// a quantized model.
  OutputFolder(const std::filesystem::path& path, bool replace);

  /// Reads the files back as a server would, and leaves nothing behind.
  Checkpoint try_out(const QuantizedFiles& files) const;
  void write(const QuantizedFiles& files) const;

 private:
  void check_free() const;

  std::filesystem::path path_;
  bool replace_;
};

}  // namespace boxcar
