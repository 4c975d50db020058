#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

/// Replaces each folder with the images in it and below it, sorted by path; hidden ones are left
/// out. Any other argument stays as it is, even if it does not exist. A folder with no images is
/// an error.
std::vector<std::string> list_images(const std::vector<std::string>& arguments);

/// Reads a file or a pipe. Fails with kTooLarge, before it has read much more, past `most` bytes.
std::string read_file(const std::string& path, size_t most = ~size_t{0});

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Writes to standard output and flushes. Fails if that does, as on a full disk.
void print(std::string_view text);

}  // namespace boxcar
