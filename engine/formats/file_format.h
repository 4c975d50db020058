#pragma once

#include "engine/formats/input_file.h"

namespace boxcar {

enum class FileFormat {
  kTorchZip,
  kTorchLegacy,  ///< What torch.save wrote before PyTorch 1.6.
  kSafetensors,
  kPickle,  ///< Python's own, without torch.save around it.
};

/// By the file's first bytes, whatever its name. Any other file is an error that says what the
/// file is, and what to do about it.
FileFormat weights_format(const InputFile& file);

/// By a file's first bytes.
bool starts_as_onnx(std::string_view start);

/// Fails if `start`, a file's first bytes, is a Git LFS pointer or a web page: what a failed
/// download leaves in place of any kind of file.
void refuse_placeholder(std::string_view start);

}  // namespace boxcar
