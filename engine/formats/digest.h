#pragma once

#include <string>

#include "engine/formats/input_file.h"

namespace boxcar {

/// In lower-case hexadecimal.
std::string sha256(const InputFile& file);

/// The id that git gives the file's contents, in lower-case hexadecimal.
std::string git_blob_sha1(const InputFile& file);

}  // namespace boxcar
